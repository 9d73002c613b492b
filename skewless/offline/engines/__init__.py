"""Runs the tasks of a job, and moves rows between them."""

from skewless.offline.engines.counts import added
from skewless.offline.engines.exchange import in_chunks, raise_if_overflowed
from skewless.offline.engines.hot_keys import HotKeys, slice_limit
from skewless.offline.engines.inputs import Wanted, estimated_work_bytes, open_input
from skewless.offline.engines.interface import (
    WORK_PER_BYTE_READ,
    Emitted,
    Engine,
    Part,
    Piece,
    Shuffle,
    SplitInput,
    decode,
    encode,
)
from skewless.offline.engines.rounds import Ask, Desk, Finished, Round, run_in_rounds
from skewless.offline.engines.routing import (
    carried,
    carrier,
    hashed_parts,
    ints_of,
    is_whole,
    key_parts,
    rows_table,
    scatter,
    split,
    table_rows,
    taken,
    work_bytes,
    work_for_width,
)
from skewless.offline.engines.sampling import Sample, even_cuts, sample_rows, time_cuts
from skewless.offline.engines.sizing import (
    LEAST_MEMORY_BYTES,
    refuse_unless_held,
    task_limit_bytes,
    usable_bytes,
)
from skewless.offline.engines.spill import SpillEngine, release_freed_memory
from skewless.offline.engines.time_ranges import FOREVER_MS, Span, seen_from

__all__ = [
    "FOREVER_MS",
    "LEAST_MEMORY_BYTES",
    "WORK_PER_BYTE_READ",
    "Ask",
    "Desk",
    "Emitted",
    "Engine",
    "Finished",
    "HotKeys",
    "Part",
    "Piece",
    "Round",
    "Sample",
    "Shuffle",
    "Span",
    "SpillEngine",
    "SplitInput",
    "Wanted",
    "added",
    "carried",
    "carrier",
    "decode",
    "encode",
    "estimated_work_bytes",
    "even_cuts",
    "hashed_parts",
    "in_chunks",
    "ints_of",
    "is_whole",
    "key_parts",
    "open_input",
    "raise_if_overflowed",
    "refuse_unless_held",
    "release_freed_memory",
    "rows_table",
    "run_in_rounds",
    "sample_rows",
    "scatter",
    "seen_from",
    "slice_limit",
    "split",
    "table_rows",
    "taken",
    "task_limit_bytes",
    "time_cuts",
    "usable_bytes",
    "work_bytes",
    "work_for_width",
]
