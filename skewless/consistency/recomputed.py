"""The offline side of a check: each winner's features as a backfill gives them under today's definitions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from skewless.consistency.cells import patched
from skewless.consistency.lineage import resting_on
from skewless.consistency.served import audited_rows
from skewless.offline.history import History
from skewless.offline.point_in_time import features_at
from skewless.offline.state_reader import SceneLogs
from skewless.offline.winners import Winners
from skewless.pipelines.column import Column
from skewless.pipelines.grouping import group_codes
from skewless.pipelines.joins.wins import requests_of
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.specs import Scene


@dataclass(frozen=True)
class RecomputedRows:
    """`columns` lack whatever rests on a column that was not logged.

    Features across candidates are recomputed where `has_all_candidates`, and are as logged elsewhere.
    """

    columns: Mapping[str, Column]
    has_all_candidates: Bools
    warnings: list[str]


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
    if scene.across and len(logs.candidates.call) and scene.columns.items() <= logs.scene.columns.items():
        rows, across = _across_candidates(scene, logs, winners, history)
        given |= {name: patched(given[name], rows, column) for name, column in across.items()}
        has_all_candidates[rows] = True
    computed = features_at(scene, given, winners.time_ms, history.stored)
    unknown = resting_on(scene, missing)
    columns = {name: column for name, column in computed.columns.items() if name not in unknown}
    return RecomputedRows(columns, has_all_candidates, computed.warnings)


def _across_candidates(
    scene: Scene, logs: SceneLogs, winners: Winners, history: History
) -> tuple[Ints, dict[str, Column]]:
    """The winners of audited calls, and their `across` features, recomputed with all of their rivals."""
    candidates, requests = logs.candidates, logs.requests
    request_rows = requests_of(candidates.call, requests.call)  # A call's two records are written together.
    logged = {name: column.take(request_rows) for name, column in requests.columns.items()}
    logged |= candidates.columns
    calls, _ = group_codes([Column.ints(candidates.call)])
    given = {name: logged[name] for name in scene.columns}
    computed = features_at(scene, given, requests.time_ms[request_rows], history.stored, requests=calls)
    rows, records = audited_rows(winners, candidates)
    return rows, {name: computed.columns[name].take(records) for name in scene.across}
