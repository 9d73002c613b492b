"""The training feed: samples in the layout that a request is served in."""

from skewless.offline.feed.batch import Batch, Batcher
from skewless.offline.feed.blocks import Block, gather
from skewless.offline.feed.cursors import cursor_content, cursor_text, damaged_cursor
from skewless.offline.feed.options import check_rank, checked_columns, checked_spec
from skewless.offline.feed.sample_files import UNVERIFIED
from skewless.offline.feed.schema_check import SchemaCheck, check_continues, layout_fingerprint

__all__ = [
    "UNVERIFIED",
    "Batch",
    "Batcher",
    "Block",
    "SchemaCheck",
    "check_continues",
    "check_rank",
    "checked_columns",
    "checked_spec",
    "cursor_content",
    "cursor_text",
    "damaged_cursor",
    "gather",
    "layout_fingerprint",
]
