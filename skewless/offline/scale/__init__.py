"""Offline jobs in parts, for data that is too large for one process's memory.

Each job is written once, against `engine.Engine`, and runs on Spark or on spill files. A part of a job runs
the same code as the whole does in memory.
"""

from skewless.offline.scale.archived import hold_archived
from skewless.offline.scale.backfill import backfill_in_parts, request_input
from skewless.offline.scale.chunks import in_chunks, raise_if_overflowed
from skewless.offline.scale.counting import counted, summary_of
from skewless.offline.scale.engine import Emitted, Engine, Part, Piece, Shuffle, SplitInput
from skewless.offline.scale.log_spans import logs_of
from skewless.offline.scale.logs import deal_logs, log_work_bytes, row_bytes
from skewless.offline.scale.needs import (
    default_memory_bytes,
    inputs_fingerprint,
    needed_bytes,
    reads_only_files,
    task_bytes_within,
)
from skewless.offline.scale.outputs import Job, Output
from skewless.offline.scale.part_views import PartHistory, PartReader
from skewless.offline.scale.questions import HITS, Asker, Served, Topic, ask_columns, tallied
from skewless.offline.scale.results import Done, Result, Sink, in_parts_that_fit
from skewless.offline.scale.rounds import Ask, Desk, Round, run_in_rounds
from skewless.offline.scale.routes import Reply
from skewless.offline.scale.routing import (
    carried,
    carrier,
    hashed_parts,
    ints_of,
    is_whole,
    key_parts,
    rows_table,
    scatter,
    table_rows,
    work_bytes,
)
from skewless.offline.scale.samples import SamplesJob
from skewless.offline.scale.sampling import time_cuts
from skewless.offline.scale.sizing import LEAST_MEMORY_BYTES, task_limit_bytes, usable_bytes
from skewless.offline.scale.sources import Held, Sources
from skewless.offline.scale.spans import FOREVER_MS, Span
from skewless.offline.scale.spark import SparkEngine
from skewless.offline.scale.spark_startup import spark_session
from skewless.offline.scale.spill import SpillEngine, release_freed_memory
from skewless.offline.scale.stored_reads import StoredReads
from skewless.offline.scale.trainable import trainable_job, trainable_samples

__all__ = [
    "FOREVER_MS",
    "HITS",
    "LEAST_MEMORY_BYTES",
    "Ask",
    "Asker",
    "Desk",
    "Done",
    "Emitted",
    "Engine",
    "Held",
    "Job",
    "Output",
    "Part",
    "PartHistory",
    "PartReader",
    "Piece",
    "Reply",
    "Result",
    "Round",
    "SamplesJob",
    "Served",
    "Shuffle",
    "Sink",
    "Sources",
    "Span",
    "SparkEngine",
    "SpillEngine",
    "SplitInput",
    "StoredReads",
    "Topic",
    "ask_columns",
    "backfill_in_parts",
    "carried",
    "carrier",
    "counted",
    "deal_logs",
    "default_memory_bytes",
    "hashed_parts",
    "hold_archived",
    "in_chunks",
    "in_parts_that_fit",
    "inputs_fingerprint",
    "ints_of",
    "is_whole",
    "key_parts",
    "log_work_bytes",
    "logs_of",
    "needed_bytes",
    "raise_if_overflowed",
    "reads_only_files",
    "release_freed_memory",
    "request_input",
    "row_bytes",
    "rows_table",
    "run_in_rounds",
    "scatter",
    "spark_session",
    "summary_of",
    "table_rows",
    "tallied",
    "task_bytes_within",
    "task_limit_bytes",
    "time_cuts",
    "trainable_job",
    "trainable_samples",
    "usable_bytes",
    "work_bytes",
]
