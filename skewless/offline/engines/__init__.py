"""Runs the tasks of an offline job and moves rows between them: in memory, through spill files or on Spark.

A job is written once, against `interface.Engine`. In memory it has one partition, and nothing is copied.

1. `selection` picks the engine: `memory`, `spill` or `spark`. `sizing` picks the number of partitions.
2. `partitioned` holds a value for each partition, and chains a job's stages.
3. `routing` sends `batches` of rows to partitions, and `sampling` finds even ranges and hot keys for it.
   `exchange` sends rows to another partition and brings the answers back.
4. `counts` adds up what the partitions report.
"""

from skewless.offline.engines.batches import concat_rows, take_rows
from skewless.offline.engines.counts import add_up, merged_by
from skewless.offline.engines.exchange import (
    Ticketed,
    answer_in_chunks,
    look_up,
    received_answers,
    send_answers,
)
from skewless.offline.engines.interface import (
    Emitted,
    Engine,
    Piece,
    ScanSpec,
    Shuffle,
    Split,
    SplitInput,
    TaskInput,
)
from skewless.offline.engines.memory import MemoryEngine
from skewless.offline.engines.partitioned import Partitioned, new_tag, raise_if_overflowed
from skewless.offline.engines.routing import has_no_null, hash_partitions, key_partitions, scatter, split_rows
from skewless.offline.engines.sampling import (
    HotKeys,
    RowSample,
    even_cuts,
    slice_limit,
    stable_sample,
    time_cuts,
)
from skewless.offline.engines.selection import DEFAULT_TASK_BYTES, Compute, MemoryEstimate
from skewless.offline.engines.sizing import (
    LEAST_MEMORY_BYTES,
    NO_LIMIT,
    WORK_PER_BYTE_READ,
    require_room,
    rows_per_batch,
    work_bytes,
    work_for_width,
)
from skewless.offline.engines.time_ranges import FOREVER_MS, Span

__all__ = [
    "DEFAULT_TASK_BYTES",
    "FOREVER_MS",
    "LEAST_MEMORY_BYTES",
    "NO_LIMIT",
    "WORK_PER_BYTE_READ",
    "Compute",
    "Emitted",
    "Engine",
    "HotKeys",
    "MemoryEngine",
    "MemoryEstimate",
    "Partitioned",
    "Piece",
    "RowSample",
    "ScanSpec",
    "Shuffle",
    "Span",
    "Split",
    "SplitInput",
    "TaskInput",
    "Ticketed",
    "add_up",
    "answer_in_chunks",
    "concat_rows",
    "even_cuts",
    "has_no_null",
    "hash_partitions",
    "key_partitions",
    "look_up",
    "merged_by",
    "new_tag",
    "raise_if_overflowed",
    "received_answers",
    "require_room",
    "rows_per_batch",
    "scatter",
    "send_answers",
    "slice_limit",
    "split_rows",
    "stable_sample",
    "take_rows",
    "time_cuts",
    "work_bytes",
    "work_for_width",
]
