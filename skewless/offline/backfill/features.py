"""Point-in-time features for given rows."""

import warnings
from collections.abc import Mapping

import pyarrow as pa

from skewless.errors import InputError, SkewlessWarning
from skewless.feature_defs.plan import Plan, checked_plan
from skewless.offline.lookup import Computed, History, RequestRows, features_at, request_rows
from skewless.pipelines.columns import STRING, Column, to_arrow
from skewless.pipelines.execution import call_codes
from skewless.pipelines.specs import REQUEST_TIME, Scene

NO_REQUEST_IDS = "the rows have no `request_id`, so each is a request with one candidate"


def backfill(
    plan: Plan,
    scene: str,
    rows: object,
    *,
    sources: Mapping[str, object] | None = None,
    time_column: str = REQUEST_TIME,
) -> pa.Table:
    """The rows, in their order, with the scene's features as of each row's time.

    `rows` and the values of `sources`, which stand in for the sources' files, are Arrow, pandas or Polars
    tables. A group that no row finds anything in gives a `SkewlessWarning`.
    """
    spec, history = checked_plan(plan).scene(scene), History(plan, sources)
    table, computed = run_backfill(spec, request_rows(spec, rows, time_column), history)
    for message in (*history.warnings, *computed.warnings):
        warnings.warn(message, SkewlessWarning, stacklevel=2)
    return table


def run_backfill(scene: Scene, rows: RequestRows, history: History) -> tuple[pa.Table, Computed]:
    _refuse_clashes(scene, rows)
    requests, remarks = None, []
    if scene.across:
        if (request_ids := rows.extra("request_id", STRING)) is None:
            request_ids = Column.nulls(STRING, len(rows.time_ms))
            remarks.append(NO_REQUEST_IDS)
        requests, _ = call_codes(scene, request_ids, rows.time_ms, rows.columns)
    computed = features_at(scene, rows.columns, rows.time_ms, history.stored, requests=requests)
    computed.warnings += remarks
    return with_features(scene, rows, computed.columns), computed


def with_features(scene: Scene, rows: RequestRows, features: Mapping[str, Column]) -> pa.Table:
    _refuse_clashes(scene, rows)
    added = _added(scene)
    arrays = [*rows.table.columns, *(to_arrow(features[name]) for name in added)]
    return pa.Table.from_arrays(arrays, names=[*rows.table.schema.names, *added])


def _added(scene: Scene) -> list[str]:
    return [name for name in scene.features if name not in scene.columns and name != REQUEST_TIME]


def _refuse_clashes(scene: Scene, rows: RequestRows) -> None:
    if clashes := [name for name in _added(scene) if name in rows.table.schema.names]:
        raise InputError(
            f"the rows already have a column {clashes[0]!r}, which is a feature of scene {scene.name!r}; "
            "rename or drop it"
        )
