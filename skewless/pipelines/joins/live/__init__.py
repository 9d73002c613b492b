"""Runs the sample join on a stream, as a chain of steps over keyed state.

1. `dedupe_events` drops repeated rows. It is keyed by event id.
2. `join_impressions` joins requests, wins and impressions. It is keyed by request id.
3. `attribute_labels` credits events to samples. There is one step for each label, keyed by its `match`.
4. `close_samples` writes each sample when its windows end, unless `label_gaps` finds events missing.

With `--eager`, `join_eagerly` and `emit_corrections` take the places of steps 2 and 4. `channels` defines the
records that pass between steps, and `dataflow` has the parts that steps are built from.

A step fetches only the state of its records' keys, and hands the rows to the same functions that a batch job
calls. So its cost does not grow with the windows, and a runner may split it into buckets by key. A step's
`name` is part of its stored state, and must not change.
"""

from skewless.pipelines.joins.live import channels
from skewless.pipelines.joins.live.attribute_labels import AttributeLabel
from skewless.pipelines.joins.live.channels import ACTIVITY, DONE, SIDE_OUTPUT, Channels
from skewless.pipelines.joins.live.close_samples import CloseSamples
from skewless.pipelines.joins.live.dedupe_events import DedupeEvents
from skewless.pipelines.joins.live.emit_corrections import EmitCorrections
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
