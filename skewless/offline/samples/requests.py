"""What a run needs to know of the requests behind its impressions, whether or not they were logged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Bools, Ints


@dataclass(frozen=True)
class SampleFeatures:
    """The scene's features for some impressions.

    `plans` counts the rows that each plan served. `backfilled` names the features that were computed from
    history for some row, and `missing` the columns that are null for want of a record.
    """

    columns: Mapping[str, Column]
    verified: Bools
    hit_rates: Mapping[str, float]
    capped: Mapping[str, int]
    warnings: Sequence[str]
    backfilled: Sequence[str]
    missing: Sequence[str] = ()
    plans: Mapping[str, int] = field(default_factory=dict)
    wins: Mapping[str, int] = field(default_factory=dict)
    degraded: Bools | None = None


class Requests(Protocol):
    """Rows are those of the impressions. Only one whose fate is `SAMPLE` has a request to ask about."""

    outcomes: Ints
    request_ms: Ints

    def column(self, name: str, rows: Ints) -> Column:
        """A request, candidate or win column."""

    def features(self, rows: Ints, shown: Ints) -> SampleFeatures:
        """`shown` are all joined impressions, of which `rows` became samples."""
