"""The offline side of a check: each winner's features as a backfill gives them under today's definitions."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.consistency.check.online_side import audited_rows
from skewless.consistency.differences import patched
from skewless.offline.engines import Partitioned, take_rows
from skewless.offline.lookup import (
    Computed,
    FileFeatures,
    History,
    LoggedWins,
    LookupCounts,
    PlanLogs,
    SceneLogs,
    SceneRows,
    compute_features,
)
from skewless.pipelines.columns import Column, group_codes
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import requests_of
from skewless.pipelines.specs import Scene, downstream_of


class AuditedCandidates(NamedTuple):
    """Every candidate of the audited calls: what was `logged` of it, and what a backfill gives `offline`."""

    logged: dict[str, Column]
    offline: Mapping[str, Column]
    time_ms: Ints
    pins: Ints
    call: Ints
    position: Ints

    @staticmethod
    def of(logs: SceneLogs) -> "AuditedCandidates":
        candidates, requests = logs.candidates, logs.requests
        rows = requests_of(candidates.call, requests.call)  # A call's two records are written together.
        logged = {**take_rows(requests.columns, rows), **candidates.columns}
        return AuditedCandidates(
            logged, {}, requests.time_ms[rows], requests.pin[rows], candidates.call, candidates.index
        )

    @property
    def call_codes(self) -> Ints:
        return group_codes([Column.ints(self.call)])[0]


class RecomputedRows(NamedTuple):
    """`columns` lack whatever rests on a column that was not logged.

    Features across candidates are recomputed from `candidates` where `has_all_candidates`, and are as they
    were logged elsewhere.
    """

    columns: Mapping[str, Column]
    has_all_candidates: Bools
    candidates: AuditedCandidates | None
    lookups: LookupCounts


class OfflineSide:
    """Backfills the present `scene` for the wins that one plan served."""

    def __init__(self, scene: Scene, logs: PlanLogs, wins: Partitioned[LoggedWins], history: History) -> None:
        self._scene, self._files = scene, FileFeatures(history, history.span)
        needed = scene.columns | {name: scene.derived[name].type for name in scene.across}
        logged = logs.scene.logged_per_request | logs.scene.logged_per_winner
        missing = {name for name, type in needed.items() if logged.get(name) != type}
        self.has_candidates = bool(
            scene.across and logs.counts.candidates and scene.columns.items() <= logs.scene.columns.items()
        )
        candidates: Partitioned[AuditedCandidates | None] = wins.map(lambda _: None)
        if self.has_candidates:
            candidates = self._candidates(wins)

        def given(own: LoggedWins, audited: AuditedCandidates | None) -> tuple[SceneRows, Bools]:
            columns = {
                name: Column.nulls(type, len(own)) if name in missing else own.column(name)
                for name, type in needed.items()
            }
            has_all_candidates = np.zeros(len(own), np.bool_)
            if audited is not None:
                rows, records = audited_rows(own.call, own.index, audited.call, audited.position)
                columns |= {
                    name: patched(columns[name], rows, audited.offline[name].take(records))
                    for name in scene.across
                }
                has_all_candidates[rows] = True
            return SceneRows(columns, own.time_ms), has_all_candidates

        inputs = wins.combine(candidates, given)
        self._computed = compute_features(scene, needed, inputs.map(lambda own: own[0]), self._files)
        self.rows = Partitioned.together(
            [inputs, self._computed, candidates], partial(_recomputed, downstream_of(scene, missing))
        )

    def warnings(self, counts: LookupCounts) -> list[str]:
        return self._files.warnings(self._scene, self._computed, counts)

    def _candidates(self, wins: Partitioned[LoggedWins]) -> Partitioned[AuditedCandidates | None]:
        scene, candidates = self._scene, wins.map(lambda own: AuditedCandidates.of(own.logs))
        rows = candidates.map(
            lambda own: SceneRows(
                {name: own.logged[name] for name in scene.columns}, own.time_ms, requests=own.call_codes
            )
        )
        computed = compute_features(scene, scene.columns, rows, self._files)
        return candidates.combine(computed, lambda own, found: own._replace(offline=found.columns))


def _recomputed(
    unknown: set[str],
    inputs: tuple[SceneRows, Bools],
    computed: Computed,
    candidates: AuditedCandidates | None,
) -> RecomputedRows:
    columns = {name: column for name, column in computed.columns.items() if name not in unknown}
    return RecomputedRows(columns, inputs[1], candidates, computed.counts)
