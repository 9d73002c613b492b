"""The present plan's features for wins that one plan served, which may be an older one."""

from collections.abc import Mapping

import numpy as np

from skewless.errors import StateError
from skewless.feature_defs.plan import unchanged_features
from skewless.offline.lookup import (
    ArrivedRows,
    Computed,
    History,
    LoggedWins,
    StateReader,
    Stored,
    Winners,
    features_at,
    rebuild,
)
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.requests import SampleFeatures
from skewless.pipelines.columns import Column, key_columns, owner_rows
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import why_nothing_matched
from skewless.pipelines.specs import GroupRead, Scene


def served_features(
    scene: Scene, wins: LoggedWins, log: ImpressionLog, rows: Ints, reader: StateReader, history: History
) -> SampleFeatures:
    """`rows` are the impressions of `wins`. What their plan lacked is computed from history."""
    winners = rebuild(reader, wins)
    served = wins.logs.plan
    _refuse_freed_events(scene, wins, reader, history)
    arrived = history.arrived_elsewhere(served) or ArrivedRows(served, reader, history)
    known, added = under_present_plan(
        scene, wins.logs.scene, winners, log, rows, arrived, winners.pin.clip(0)
    )

    columns = {**known, **added.columns}
    hit_rates = {**winners.computed.hit_rates, **added.hit_rates}
    warnings = [*winners.computed.warnings, *added.warnings]
    for read in scene.reads:
        if read.group.name not in hit_rates:
            hit_rates[read.group.name] = float(_logged_hits(read, columns).mean())
            if not hit_rates[read.group.name]:
                warnings.append(_served_empty(read, columns, winners.time_ms, reader))
    if winners.degraded.any() and not scene.degrades:
        warnings.append("some samples were served degraded; `when_unavailable: empty` would mark them")
    wanted = {**scene.columns, **scene.win}.items()
    across = [name for name in scene.across if name not in unchanged_features(scene, wins.logs.scene)]
    unrecorded = [name for name, type in wanted if not wins.has(name, type) and not log.has(name, type)]
    return SampleFeatures(
        columns,
        winners.verified,
        {read.group.name: hit_rates[read.group.name] for read in scene.reads},
        {**winners.computed.capped, **added.capped},
        warnings,
        backfilled=[name for name in scene.features if name not in known],
        missing=[*unrecorded, *across],
    )


def under_present_plan(
    scene: Scene,
    served: Scene,
    winners: Winners,
    log: ImpressionLog,
    rows: Ints,
    stored: Stored,
    pins: Ints | None = None,
) -> tuple[dict[str, Column], Computed]:
    """The values of `scene` that the winners were served, and then those that have to be computed."""
    known = {name: winners.columns[old] for name, old in unchanged_features(scene, served).items()}
    for name, type in scene.columns.items():
        if name not in known:
            known[name] = log.column(name, type, rows)
    # The losers are gone, so nothing new can be computed across a request's candidates.
    across = [name for name in scene.across if name not in known]
    known |= {name: Column.nulls(scene.derived[name].type, len(rows)) for name in across}
    return known, features_at(scene, known, winners.time_ms, stored, pins=pins)


def _refuse_freed_events(scene: Scene, wins: LoggedWins, reader: StateReader, history: History) -> None:
    """A new feature over a source with no files has only the archive to go by, and `gc` may have cut that."""
    known = unchanged_features(scene, wins.logs.scene)
    groups = [read.group for read in scene.reads if not known.keys() >= set(read.features)]
    freed = reader.freed_rows() if groups and len(wins) else {}
    for group in groups:
        for leaf in (leaf for leaf in group.source.leaves if leaf.rows_fingerprint in freed):
            if not history.has(leaf) and freed[leaf.rows_fingerprint].covered_by(
                group, int(wins.time_ms.min())
            ):
                raise StateError(
                    f"group {group.name!r} cannot be computed for requests that were served without it: `gc` "
                    f"has freed events that its windows cover. Give source {leaf.name!r} a `path`, or leave "
                    "out those days with --from"
                )


def _logged_hits(read: GroupRead, columns: Mapping[str, Column]) -> Bools:
    """The logs hold values and not hits, so a hit is any value that a key with no rows would not give."""
    zero_is_empty = read.group.source.kind == "events"
    return np.logical_or.reduce([_holds_something(columns[name], zero_is_empty) for name in read.features])


def _holds_something(values: Column, zero_is_empty: bool) -> Bools:
    if values.children:
        filled = owner_rows(values.offsets)[_holds_something(values.children[-1], zero_is_empty)]
        return np.bincount(filled, minlength=len(values)) > 0
    return values.valid & (values.values != 0) if zero_is_empty and values.type.is_fixed else values.valid


def _served_empty(read: GroupRead, columns: Mapping[str, Column], time_ms: Ints, reader: StateReader) -> str:
    group, rows = read.group, reader.archived(read.group.source)
    bound = key_columns(group.bindings, columns, len(time_ms))
    if read.list_binding is not None:
        owners = owner_rows(columns[read.list_binding].offsets)
        bound = [key.children[0] if key.children else key.take(owners) for key in bound]
    cause = why_nothing_matched(
        group.source.name, key_columns(group.key, rows.columns, len(rows)), rows.time_ms, bound, time_ms
    )
    return f"group {group.name!r} has a hit rate of 0 as served; in what was ingested, {cause}"
