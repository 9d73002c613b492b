"""The parts of stream processing that the live join is built from. None of them knows about samples.

`records` are the batches that pass between `steps`, and `watermarks` say how far event time has come. A step
keeps rows in its `keyed_state`, either by key in a `keyed_buffer` or by time in a `time_queue`.
"""

from skewless.pipelines.joins.live.dataflow.keyed_buffer import EXPIRES, KeyedBuffer
from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import (
    KEY,
    TIME,
    Flow,
    RecordLayout,
    RecordRows,
    have_no_null,
)
from skewless.pipelines.joins.live.dataflow.steps import JoinStep, WatermarkAdvance
from skewless.pipelines.joins.live.dataflow.time_queue import TimeQueue
from skewless.pipelines.joins.live.dataflow.watermarks import (
    NEVER_MS,
    SKEW_MS,
    PartitionClock,
    Progress,
    SourceClock,
    present_times,
)

__all__ = [
    "EXPIRES",
    "KEY",
    "NEVER_MS",
    "SKEW_MS",
    "TIME",
    "Flow",
    "JoinStep",
    "KeyedBuffer",
    "PartitionClock",
    "PendingState",
    "Progress",
    "RecordLayout",
    "RecordRows",
    "SourceClock",
    "TimeQueue",
    "WatermarkAdvance",
    "have_no_null",
    "present_times",
]
