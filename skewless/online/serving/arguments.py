"""Checks and types a ranker's arguments. Every function raises `InputError` for a bad one."""

import secrets
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.pipelines.columns import Column
from skewless.pipelines.intake import AcceptedRows, source_rows, table_keys, typed_column, typed_value
from skewless.pipelines.intake.values import MAX_CANDIDATES
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene, Source


def ingested_source(plan: Plan, source: str) -> Source:
    """The source of that name, unless it is a union or snapshots, which cannot be ingested into."""
    leaf = plan.source(source)
    if leaf.declared_kind == "snapshots":
        raise InputError(
            f"source {source!r} comes as snapshots, and a batch cannot say that it is a whole one; load them "
            "with `skewless materialize`, or write `kind: changelog` if these rows are changes"
        )
    if leaf.members:
        members = ", ".join(member.name for member in leaf.members)
        raise InputError(f"source {source!r} is a union; ingest into one of {members}")
    return leaf


def source_intake(plan: Plan, source: str, rows: object) -> tuple[Source, AcceptedRows]:
    """Types the rows of a source, and returns the source with them."""
    leaf, location = ingested_source(plan, source), plan.locations[source]
    keys = table_keys(leaf, plan.groups.values())
    intake = source_rows(leaf, rows, max_bad_rows=location.max_bad_rows, decimal=location.decimal, keys=keys)
    return leaf, intake


def request_id_of(given: object) -> str:
    """The request id as text, or a random one if none is given."""
    if given is None:
        return secrets.token_hex(16)
    if isinstance(given, bool) or not isinstance(given, str | int | np.integer):
        raise InputError(f"`request_id` must be text or a whole number, not {type(given).__name__}")
    try:
        return str(given).encode().decode()
    except UnicodeEncodeError:
        raise InputError("`request_id` is not valid Unicode") from None


def request_columns(scene: Scene, request: Mapping[str, object]) -> dict[str, Column]:
    if not isinstance(request, Mapping):
        raise InputError(f"the request must be a dict of values, not {type(request).__name__}")
    return {
        name: typed_value(_field(request, name, "request"), type_, name)
        for name, type_ in scene.request.items()
    }


def candidate_columns(scene: Scene, candidates: object) -> tuple[dict[str, Column], int]:
    """Returns the typed columns and the number of candidates. A scene with no candidates has one row."""
    given = _by_column(candidates, "the candidates")
    if not scene.candidate:
        if given:
            raise InputError(f"scene {scene.name!r} has no candidate columns")
        return {}, 1
    columns = {}
    for name, type_ in scene.candidate.items():
        values = _field(given, name, "candidates")
        if isinstance(values, Sized) and len(values) > MAX_CANDIDATES:
            raise InputError(
                f"a request may have {MAX_CANDIDATES:,} candidates, and {name!r} has {len(values):,}"
            )
        columns[name] = typed_column(values, type_, name)
    length, *others = set(map(len, columns.values()))
    if others:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
        raise InputError(f"the candidate columns differ in length: {lengths}")
    return columns, length


def winner_rows(winners: object, candidates: int) -> Ints:
    """The winners' places among that many candidates. None means all of them."""
    if winners is None:
        return np.arange(candidates)
    try:
        given = np.asarray(winners)
    except ValueError:  # Lists of unequal length.
        given = None
    if given is None or given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
        raise InputError("`winners` must be a list of the candidates' places, as whole numbers")
    rows = given.astype(np.int64)
    if (outside := rows.view(np.uint64) >= candidates).any():
        raise InputError(f"winner {given[outside][0]} is not a place among {candidates} candidates")
    return rows


def win_columns(scene: Scene, values: object, winners: int) -> dict[str, Column]:
    """Types the values that come with a win. A `win` column that is not given is null."""
    columns = {}
    for name, given in _by_column(values, "`values`").items():
        if name not in scene.win:
            raise InputError(f"scene {scene.name!r} has no `win` column {name!r}{suggest(name, scene.win)}")
        columns[name] = typed_column(given, scene.win[name], name)
        if len(columns[name]) != winners:
            raise InputError(f"`win` column {name!r} has {len(columns[name])} values for {winners} winners")
    return {name: columns.get(name) or Column.nulls(type_, winners) for name, type_ in scene.win.items()}


def _field(given: Mapping[str, object], name: str, part: str) -> object:
    if name not in given:
        raise InputError(
            f"{name!r} is missing from the {part}, which has {', '.join(map(repr, given)) or 'nothing'}"
        )
    return given[name]


def _by_column(given: Any, what: str) -> Mapping[str, object]:
    if given is None or isinstance(given, Mapping):
        return given or {}
    if (names := getattr(given, "column_names", getattr(given, "columns", None))) is None:
        raise InputError(f"{what} must be a dict of lists or a table, not {type(given).__name__}")
    return {name: given[name] for name in names}
