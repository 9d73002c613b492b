"""Decides what a group keeps for each key. Features that can be computed from the same rows share a summary.

For example, the sum and the mean of `price`, over an hour and over a day, all read one summary.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from skewless.pipelines.aggregation.aggregates import AGGREGATES, Family
from skewless.pipelines.aggregation.windows import Extent
from skewless.pipelines.specs import Aggregation, Expr, Group, fingerprint


@dataclass(frozen=True)
class Summary:
    """Describes one list of state rows that a key keeps. Its class and field names are fingerprinted.

    Attributes:
        family: The kind of state, large enough for all features that share it.
        of: The values that are aggregated. An event with a null value is skipped, except in a sequence.
        lists: What happens to a value that is a list, as in `Aggregate`.
        is_per_event: Whether it serves windows with `step: exact`. Its rows then never merge, and `cap`
            limits their number instead.
        extents: The windows that it serves.
    """

    family: Family
    of: tuple[Expr, ...]
    where: Expr | None
    by: Expr | None
    cap: int
    lists: str
    is_sequence: bool
    is_per_event: bool
    extents: tuple[Extent, ...] = ()


def extent_of(spec: Aggregation) -> Extent:
    """Returns the time that a feature covers: its window, cut to its family's horizon if there is one."""
    horizon = AGGREGATES[spec.function].keeps(spec).horizon
    return horizon if spec.window.length_ms is None else (spec.window, *horizon)


def lifetime_ms(group: Group) -> float:
    """Returns how long an event can count for any of the group's features, which may be infinite."""
    lifetimes = (
        min((w.length_ms + w.step_ms for w in extent_of(spec) if w.length_ms is not None), default=math.inf)
        for spec in group.features.values()
        if isinstance(spec, Aggregation)
    )
    return max(lifetimes, default=0)


def summaries_of(group: Group, names: Iterable[str]) -> dict[Summary, list[str]]:
    """Maps each summary that the named features need to the features that it serves.

    The summaries are sorted by fingerprint, so that renaming a feature does not change the stored layout.
    """
    sharing: dict[Summary, dict[str, Aggregation]] = {}
    for name in names:
        spec = group.features[name]
        assert isinstance(spec, Aggregation)
        sharing.setdefault(_unsized_summary(spec), {})[name] = spec
    summaries = {}
    for summary, specs in sharing.items():
        size = max(AGGREGATES[spec.function].keeps(spec).size for spec in specs.values())
        extents = tuple(sorted({extent_of(spec) for spec in specs.values()}, key=fingerprint))
        summaries[replace(summary, family=replace(summary.family, size=size), extents=extents)] = list(specs)
    return {summary: summaries[summary] for summary in sorted(summaries, key=fingerprint)}


def state_fingerprint(group: Group) -> str:
    """Identifies the group's state in the store. Groups that keep the same state share a fingerprint."""
    summaries = [] if group.source.kind == "table" else list(summaries_of(group, group.features))
    return fingerprint(group.stored_source, group.key, summaries, *group.version_rules)


def _unsized_summary(spec: Aggregation) -> Summary:
    """Returns a feature's summary without its size and windows. Features with equal ones share state."""
    declared = AGGREGATES[spec.function]
    family = declared.keeps(spec)
    of = spec.aligned or (() if spec.of is None else (spec.of,))
    lists = declared.lists if any(column.type.kind == "list" for column in of) else "whole"
    is_per_event = family.is_stepped and spec.window.length_ms is not None and spec.window.step_ms == 1
    return Summary(
        replace(family, size=0), of, spec.where, spec.by, spec.cap, lists, bool(spec.aligned), is_per_event
    )
