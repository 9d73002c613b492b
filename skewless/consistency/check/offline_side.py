"""The offline side of a check: each winner's features as a backfill gives them under today's definitions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skewless.consistency.check.online_side import audited_rows
from skewless.consistency.differences import patched, taken
from skewless.offline.lookup import History, SceneLogs, Winners, features_at
from skewless.pipelines.columns import Column, group_codes
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import requests_of
from skewless.pipelines.specs import Scene, downstream_of


@dataclass(frozen=True)
class RecomputedRows:
    """`columns` lack whatever rests on a column that was not logged.

    Features across candidates are recomputed where `has_all_candidates`, and are as logged elsewhere.
    `candidates` has the values that they were recomputed from, for the logs' candidate records.
    """

    columns: Mapping[str, Column]
    has_all_candidates: Bools
    candidates: Mapping[str, Column] | None
    warnings: list[str]


class Rivals(NamedTuple):
    """Every candidate of the audited calls, with all that was logged of it and a code for its call."""

    columns: dict[str, Column]
    time_ms: Ints
    pins: Ints
    calls: Ints


def rivals_of(logs: SceneLogs) -> Rivals:
    candidates, requests = logs.candidates, logs.requests
    rows = requests_of(candidates.call, requests.call)  # A call's two records are written together.
    calls, _ = group_codes([Column.ints(candidates.call)])
    columns = {**taken(requests.columns, rows), **candidates.columns}
    return Rivals(columns, requests.time_ms[rows], requests.pin[rows], calls)


def recomputed_rows(scene: Scene, logs: SceneLogs, winners: Winners, history: History) -> RecomputedRows:
    count = len(winners.call)
    needed = scene.columns | {name: scene.derived[name].type for name in scene.across}
    logged = logs.scene.logged_per_request | logs.scene.logged_per_winner
    missing = {name for name, type in needed.items() if logged.get(name) != type}
    given = {
        name: Column.nulls(type, count) if name in missing else winners.columns[name]
        for name, type in needed.items()
    }
    has_all_candidates = np.zeros(count, np.bool_)
    candidates = None
    if scene.across and len(logs.candidates.call) and scene.columns.items() <= logs.scene.columns.items():
        rivals = rivals_of(logs)
        own = {name: rivals.columns[name] for name in scene.columns}
        candidates = features_at(scene, own, rivals.time_ms, history.stored, requests=rivals.calls).columns
        rows, records = audited_rows(winners, logs.candidates)
        given |= {name: patched(given[name], rows, candidates[name].take(records)) for name in scene.across}
        has_all_candidates[rows] = True
    computed = features_at(scene, given, winners.time_ms, history.stored)
    unknown = downstream_of(scene, missing)
    columns = {name: column for name, column in computed.columns.items() if name not in unknown}
    return RecomputedRows(columns, has_all_candidates, candidates, computed.warnings)
