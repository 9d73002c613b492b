"""The sample join on a stream, as a chain of steps over keyed state.

    arrivals (by id) -> showing (by request id) -> crediting, once a label (by its match) -> closing

A step takes records, a watermark and its state, and gives records and changes to that state. It puts records
in order of event time, fetches what it holds under their keys, and hands both to `pipelines.joins`, the very
functions that batch `samples` calls. So a step costs what its records cost, however long the windows are.
Steps meet only rows of one key, so a runner may split each of them into buckets.
"""

from skewless.pipelines.joins.live import channels
from skewless.pipelines.joins.live.attribute_labels import Crediting
from skewless.pipelines.joins.live.channels import ACTIVITY, ASIDE, DONE, Channels
from skewless.pipelines.joins.live.close_samples import Closing, Correcting
from skewless.pipelines.joins.live.dedupe_events import Arrivals
from skewless.pipelines.joins.live.emit_corrections import Announcing
from skewless.pipelines.joins.live.join_impressions import JoinImpressions
from skewless.pipelines.joins.live.keyed_buffer import EXPIRES, KeyedBuffer
from skewless.pipelines.joins.live.keyed_state import PendingState
from skewless.pipelines.joins.live.label_gaps import GAP_COUNTS
from skewless.pipelines.joins.live.records import KEY, TIME, Flow, RecordLayout, RecordRows
from skewless.pipelines.joins.live.steps import JoinStep
from skewless.pipelines.joins.live.watermarks import (
    NEVER_MS,
    SKEW_MS,
    PartitionClock,
    Progress,
    SourceClock,
    present_times,
)

__all__ = [
    "ACTIVITY",
    "ASIDE",
    "DONE",
    "EXPIRES",
    "GAP_COUNTS",
    "KEY",
    "NEVER_MS",
    "SKEW_MS",
    "TIME",
    "Announcing",
    "Arrivals",
    "Channels",
    "Closing",
    "Correcting",
    "Crediting",
    "Flow",
    "JoinImpressions",
    "JoinStep",
    "KeyedBuffer",
    "PartitionClock",
    "PendingState",
    "Progress",
    "RecordLayout",
    "RecordRows",
    "SourceClock",
    "channels",
    "present_times",
]
