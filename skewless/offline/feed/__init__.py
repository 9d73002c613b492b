"""The training feed: samples in the layout that a request is served in."""

from skewless.offline.feed.agreement import Agreement, check_continues, layout_fingerprint
from skewless.offline.feed.batch import Batch, Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.feed.cursors import cursor_content, cursor_text, damaged_cursor
from skewless.offline.feed.options import check_rank, checked_spec, names
from skewless.offline.feed.sample_files import UNVERIFIED

__all__ = [
    "UNVERIFIED",
    "Agreement",
    "Batch",
    "Batcher",
    "Block",
    "check_continues",
    "check_rank",
    "checked_spec",
    "cursor_content",
    "cursor_text",
    "damaged_cursor",
    "gather",
    "layout_fingerprint",
    "names",
]
