"""What the store keeps for each key of a group of aggregates."""

from skewless.pipelines.aggregation.state.compaction import EVENT_LAG_MS, compact
from skewless.pipelines.aggregation.state.layers import HEAD_BYTES, Layers, as_layers
from skewless.pipelines.aggregation.state.summaries import (
    Summary,
    extent_of,
    lifetime_ms,
    state_fingerprint,
    summaries_of,
)
from skewless.pipelines.aggregation.state.summary_rows import SummaryRows
from skewless.pipelines.aggregation.state.validation import validated

__all__ = [
    "EVENT_LAG_MS",
    "HEAD_BYTES",
    "Layers",
    "Summary",
    "SummaryRows",
    "as_layers",
    "compact",
    "extent_of",
    "lifetime_ms",
    "state_fingerprint",
    "summaries_of",
    "validated",
]
