"""What a group keeps for each key. Features that can be read from the same rows share one summary."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from skewless.pipelines.aggregation.aggregates import AGGREGATES, Family
from skewless.pipelines.aggregation.windows import Extent
from skewless.pipelines.specs import Aggregation, Expr, Group, fingerprint


@dataclass(frozen=True)
class Summary:
    """A family's state over some events.

    `of` is skipped where it is null, unless it `is_sequence`. `lists` is as in `Aggregate`. A summary that
    `is_per_event` serves windows of 1 ms steps, so its rows never merge and `cap` bounds them instead.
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
    horizon = AGGREGATES[spec.function].keeps(spec).horizon
    return horizon if spec.window.length_ms is None else (spec.window, *horizon)


def lifetime_ms(group: Group) -> float:
    """How long an event can count for any of the group's features. It is infinite with a window of `all`."""
    lifetimes = (
        min((w.length_ms + w.step_ms for w in extent_of(spec) if w.length_ms is not None), default=math.inf)
        for spec in group.features.values()
        if isinstance(spec, Aggregation)
    )
    return max(lifetimes, default=0)


def summaries_of(group: Group, names: Iterable[str]) -> dict[Summary, list[str]]:
    """The summaries that the named features need, each with those it serves. Names decide no order."""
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
    """Names what the store holds for the group. Groups that differ only in how they read it share it."""
    summaries = [] if group.source.kind == "table" else list(summaries_of(group, group.features))
    return fingerprint(group.stored_source, group.key, summaries, group.ttl_ms)


def _unsized_summary(spec: Aggregation) -> Summary:
    declared = AGGREGATES[spec.function]
    family = declared.keeps(spec)
    of = spec.aligned or (() if spec.of is None else (spec.of,))
    lists = declared.lists if any(column.type.kind == "list" for column in of) else "whole"
    is_per_event = family.is_stepped and spec.window.length_ms is not None and spec.window.step_ms == 1
    return Summary(
        replace(family, size=0), of, spec.where, spec.by, spec.cap, lists, bool(spec.aligned), is_per_event
    )
