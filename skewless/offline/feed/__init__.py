"""The training feed, which gives a trainer samples in the layout that a request is served in.

`reader` has the public `Feed`. It opens `sample_files`, which may be a lake table's `table_files`, drops
superseded `revisions`, and runs the `schema_check`. `shards` decides which samples each worker reads, and
`epochs` reads and shuffles them as `blocks`. `batch` makes the tensors, and `pytorch` wraps them. `cursors`
saves the place to resume from.
"""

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
