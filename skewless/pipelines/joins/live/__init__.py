"""The sample join on a stream, as a chain of steps over keyed state.

    arrivals (by id) -> showing (by request id) -> crediting, once a label (by its match) -> closing

A step takes records, a watermark and its state, and gives records and changes to that state. It puts records
in order of event time, fetches what it holds under their keys, and hands both to `pipelines.joins`, the very
functions that batch `samples` calls. So a step costs what its records cost, however long the windows are.
Steps meet only rows of one key, so a runner may split each of them into buckets.
"""

from skewless.pipelines.joins.live import channels
from skewless.pipelines.joins.live.attribute_labels import AttributeLabel
from skewless.pipelines.joins.live.channels import ACTIVITY, DONE, SIDE_OUTPUT, Channels
from skewless.pipelines.joins.live.close_samples import CloseSamples, EmitCorrections
from skewless.pipelines.joins.live.dedupe_events import DedupeEvents
from skewless.pipelines.joins.live.join_eagerly import JoinEagerly
from skewless.pipelines.joins.live.join_impressions import JoinImpressions
from skewless.pipelines.joins.live.label_gaps import GAP_COUNTS

__all__ = [
    "ACTIVITY",
    "DONE",
    "GAP_COUNTS",
    "SIDE_OUTPUT",
    "AttributeLabel",
    "Channels",
    "CloseSamples",
    "DedupeEvents",
    "EmitCorrections",
    "JoinEagerly",
    "JoinImpressions",
    "channels",
]
