"""Gives the present plan's features to samples that one plan served, which may be an older one."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.errors import StateError
from skewless.feature_defs.plan import unchanged_features
from skewless.offline.engines import Partitioned, Span
from skewless.offline.lookup import (
    ArchiveFeatures,
    ArrivedFeatures,
    Computed,
    History,
    LoggedWins,
    LookupCounts,
    PlanLogs,
    SceneRows,
    StateReader,
    Stored,
    Winners,
    compute_features,
    features_at,
    rebuild_served,
)
from skewless.offline.samples.counts import FeatureCounts, SampleFeatures
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.pipelines.columns import Column, owner_rows
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import GroupRead, Scene


class ServedSamples(NamedTuple):
    """The samples of a partition that one plan served: their wins, rows in the log and places among all."""

    wins: LoggedWins
    log: ImpressionLog
    rows: Ints
    places: Ints


class ServedFeatures:
    """Rebuilds what one plan served, and computes from history the features that it did not have.

    `served_in` covers the times of these samples' requests, and `span` those of the whole job.
    """

    def __init__(
        self,
        scene: Scene,
        logs: PlanLogs,
        samples: Partitioned[ServedSamples],
        served_in: Span,
        history: History,
        reader: StateReader,
        span: Span,
    ) -> None:
        self._scene, self._served = scene, logs.scene
        self._archive = ArchiveFeatures(history.engine, reader, span)
        self._arrived = ArrivedFeatures(history, reader, logs.plan, span)
        known = {*unchanged_features(scene, logs.scene), *scene.columns, *scene.across}
        self.backfilled = [name for name in scene.features if name not in known]
        _refuse_freed_events(scene, known, served_in, reader, history)
        self._winners = rebuild_served(logs.scene, samples.map(lambda own: own.wins), self._archive)
        self._computed = compute_features(
            scene, known, samples.combine(self._winners, partial(_scene_rows, scene)), self._arrived
        )
        self.values = Partitioned.together(
            [samples, self._winners, self._computed], partial(_sample_features, scene)
        )

    def warnings(self, counts: FeatureCounts) -> Iterator[str]:
        yield from self._archive.warnings(
            self._served, self._winners.map(lambda own: own.computed), counts.rebuilt
        )
        yield from self._arrived.warnings(self._scene, self._computed, counts.backfilled)
        for read in self._scene.reads:
            if counts.logged.hit_rates.get(read.group.name) == 0:
                cause = self._archive.why_missed(read, self._computed.map(lambda own: own.rows))
                name = read.group.name
                yield f"group {name!r} has a hit rate of 0 as served; in what was ingested, {cause}"
        if counts.degraded and not self._scene.degrades:
            yield "some samples were served degraded; `when_unavailable: empty` would mark them"


def under_present_plan(
    scene: Scene, served: Scene, winners: Winners, log: ImpressionLog, rows: Ints, stored: Stored
) -> tuple[dict[str, Column], Computed]:
    """Returns, in this process, the values of `scene` that the winners were served, and then all of them."""
    known = _known_values(scene, served, winners, log, rows)
    return known, features_at(scene, known, winners.time_ms, stored)


def _known_values(
    scene: Scene, served: Scene, winners: Winners, log: ImpressionLog, rows: Ints
) -> dict[str, Column]:
    known = {name: winners.columns[old] for name, old in unchanged_features(scene, served).items()}
    known |= {name: log.column(name, type, rows) for name, type in scene.columns.items() if name not in known}
    # The losers are gone, so nothing new can be computed across a request's candidates.
    return known | {
        name: Column.nulls(scene.derived[name].type, len(rows)) for name in scene.across if name not in known
    }


def _scene_rows(scene: Scene, samples: ServedSamples, winners: Winners) -> SceneRows:
    known = _known_values(scene, samples.wins.logs.scene, winners, samples.log, samples.rows)
    return SceneRows(known, winners.time_ms, winners.pin.clip(0))


def _sample_features(
    scene: Scene, samples: ServedSamples, winners: Winners, computed: Computed
) -> tuple[ServedSamples, SampleFeatures]:
    wins, rebuilt, log = samples.wins, winners.computed.counts, samples.log
    hits = {
        read.group.name: int(_logged_hits(read, computed.columns).sum())
        for read in scene.reads
        if read.group.name not in {*rebuilt.keys, *computed.counts.keys}
    }
    wanted = {**scene.columns, **scene.win}.items()
    missing = {name for name, type in wanted if not wins.has(name, type) and not log.has(name, type)}
    missing |= set(scene.across) - unchanged_features(scene, wins.logs.scene).keys()
    logged, degraded = LookupCounts(dict.fromkeys(hits, len(wins)), hits), winners.degraded
    counts = FeatureCounts(
        len(wins), computed.counts, frozenset(missing), rebuilt, logged, int(degraded.sum())
    )
    return samples, SampleFeatures(
        computed.columns, winners.verified, degraded, {wins.logs.plan.fingerprint: counts}
    )


def _refuse_freed_events(
    scene: Scene, known: set[str], served_in: Span, reader: StateReader, history: History
) -> None:
    """Raises if a new feature has only the archive to go by, and `gc` has freed events that it needs."""
    groups = [read.group for read in scene.reads if not known.issuperset(read.features)]
    freed = reader.freed_rows() if groups else {}
    for group in groups:
        for leaf in (leaf for leaf in group.source.leaves if leaf.rows_fingerprint in freed):
            if not history.has(leaf) and freed[leaf.rows_fingerprint].covered_by(group, served_in.first_ms):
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
