"""Builds, compacts and encodes what the store keeps for each key of a group of aggregates.

`summaries` decides which features can share state. `summary_rows` turns events into rows of that state, and
`compaction` merges and expires them. `codec` encodes the rows as `layers` of bytes, and on decoding has
`validation` check them.
"""

from skewless.pipelines.aggregation.state.codec import StateCodec
from skewless.pipelines.aggregation.state.compaction import compact
from skewless.pipelines.aggregation.state.layers import Layers
from skewless.pipelines.aggregation.state.summaries import (
    Summary,
    extent_of,
    lifetime_ms,
    state_fingerprint,
    summaries_of,
)
from skewless.pipelines.aggregation.state.summary_rows import SummaryRows

__all__ = [
    "Layers",
    "StateCodec",
    "Summary",
    "SummaryRows",
    "compact",
    "extent_of",
    "lifetime_ms",
    "state_fingerprint",
    "summaries_of",
]
