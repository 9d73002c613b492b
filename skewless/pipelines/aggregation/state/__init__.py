"""What the store keeps for each key of a group of aggregates."""

from skewless.pipelines.aggregation.state.compaction import EVENT_LAG_MS, compacted
from skewless.pipelines.aggregation.state.layers import HEAD_BYTES, Layers, as_layers
from skewless.pipelines.aggregation.state.summaries import (
    Summary,
    extent_of,
    lifetime_ms,
    state_fingerprint,
    summaries_of,
)
from skewless.pipelines.aggregation.state.summary_rows import Entries
from skewless.pipelines.aggregation.state.validation import checked

__all__ = [
    "EVENT_LAG_MS",
    "HEAD_BYTES",
    "Entries",
    "Layers",
    "Summary",
    "as_layers",
    "checked",
    "compacted",
    "extent_of",
    "lifetime_ms",
    "state_fingerprint",
    "summaries_of",
]
