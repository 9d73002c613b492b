"""Our values against those of another system, for a team that is moving from its own pipelines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from skewless.consistency.causes import Root
from skewless.consistency.check.comparison import Comparison, Sides
from skewless.consistency.check.online_side import served_rows
from skewless.consistency.differences import (
    Example,
    FeatureFindings,
    Rates,
    Report,
    json_value,
    judge,
    read_typed,
    rounded,
    taken,
)
from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.offline.backfill import run_backfill
from skewless.offline.lookup import History, RequestRows, StateReader, rebuild_winners, request_rows
from skewless.pipelines.columns import STRING, Column, DataType, matched_pairs
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import REQUEST_TIME, Scene


@dataclass(frozen=True)
class Theirs:
    """With no `keys`, their rows are ours, one for one. `names` has their name for some of our columns."""

    path: str
    keys: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)


def their_requests(scene: Scene, theirs: Theirs, time_column: str) -> RequestRows:
    """The requests in their file, under our names."""
    written = {name: theirs.names.get(name, name) for name in (*scene.columns, REQUEST_ID)}
    request, candidate = (
        {written[name]: type for name, type in types.items()} for types in (scene.request, scene.candidate)
    )
    as_theirs = replace(scene, request=request, candidate=candidate)
    rows = request_rows(as_theirs, theirs.path, theirs.names.get(REQUEST_TIME, time_column))
    held = {name: rows.table[its] for name, its in written.items() if its in rows.table.schema.names}
    others = {name: rows.table[name] for name in rows.table.schema.names if name not in written.values()}
    columns = {name: rows.columns[written[name]] for name in scene.columns}
    return replace(rows, table=pa.table(others | held), columns=columns)


def backfilled(scene: Scene, rows: RequestRows, history: History, keys: Sequence[str]) -> dict[str, Column]:
    """Our values for the rows. A key that the scene does not declare is taken from them as text."""
    clashes = [
        name for name in rows.table.schema.names if name in scene.features and name not in scene.columns
    ]
    _, computed = run_backfill(scene, replace(rows, table=rows.table.drop_columns(clashes)), history)
    extras = {name: rows.extra(name, STRING) for name in (REQUEST_ID, *keys) if name not in computed.columns}
    return computed.columns | {name: column for name, column in extras.items() if column is not None}


def served(scene: Scene, state: Path | str) -> dict[str, Column]:
    """Our values as the winners were served them, as far as every plan that served has them."""
    reader, parts = StateReader(state), []
    for logs in reader.logs(scene.name):
        winners = rebuild_winners(reader, logs)
        columns = {**served_rows(reader, logs, winners).columns, REQUEST_ID: winners.request_id}
        parts.append(taken(columns, np.flatnonzero(winners.digest.valid)))
    if not parts:
        raise InputError(f"{state} has no requests of scene {scene.name!r}")
    types = [{name: column.type for name, column in part.items()} for part in parts]
    shared = [name for name, type in types[0].items() if all(other.get(name) == type for other in types)]
    return {name: Column.concat([part[name] for part in parts]) for name in shared}


def check_against(
    plan: Plan, scene: str, ours: Mapping[str, Column], theirs: Theirs, allow: Rates | None = None
) -> Report:
    """Compares the features that both have, in the rows that both have."""
    spec = plan.scene(scene)
    names = [name for name in spec.features if name in ours and name not in theirs.keys]
    columns = _read(theirs, {name: column.type for name, column in ours.items()}, names)
    report = Report(scene, plan.fingerprint, {name: FeatureFindings() for name in names}, against=theirs.path)
    our_rows, their_rows = _joined(ours, columns, theirs.keys, report)
    sides = _sides(spec, taken(ours, our_rows), taken(columns, their_rows), theirs.keys)
    comparison = Comparison(plan, report, sides)
    for name in comparison.mismatching:
        nearly = rounded(sides.online[name], sides.offline[name], as_float32=True)[comparison.cases]
        blame = {Root("rounding", name): nearly, Root("unexplained", name): ~nearly}
        comparison.add_feature(name, blame, lambda root: f"feature {root.feature}")
    comparison.finish(~sides.known)
    judge(report, plan, allow or {})
    if absent := [name for name in names if name not in columns]:
        report.warnings.append(f"not compared, as {theirs.path} lacks them: {', '.join(absent)}")
    return report


def _read(theirs: Theirs, types: Mapping[str, DataType], features: Sequence[str]) -> dict[str, Column]:
    for name in (*theirs.keys, *theirs.names):
        if name not in types:
            raise InputError(f"our rows have no column {name!r}{suggest(name, types)}")
    written = {name: theirs.names.get(name, name) for name in (*theirs.keys, *features)}
    found = read_typed(theirs.path, {written[name]: types[name] for name in written})
    for name in (*theirs.keys, *(name for name in theirs.names if name in written)):
        if written[name] not in found:
            raise InputError(f"{theirs.path} has no column {written[name]!r}; see --on and --column")
    if not any(written[name] in found for name in features):
        raise InputError(
            f"{theirs.path} has none of the scene's features; name them with --column OURS=THEIRS"
        )
    return {name: found[written[name]] for name in written if written[name] in found}


def _joined(
    ours: Mapping[str, Column], theirs: Mapping[str, Column], keys: Sequence[str], report: Report
) -> tuple[Ints, Ints]:
    counts = {"only_ours": len(ours[REQUEST_TIME]), "only_theirs": len(next(iter(theirs.values())))}
    if not keys:
        return np.arange(counts["only_ours"]), np.arange(counts["only_theirs"])
    our_rows, their_rows = matched_pairs([ours[name] for name in keys], [theirs[name] for name in keys])
    report.left_out = {side: count - len(our_rows) for side, count in counts.items() if count > len(our_rows)}
    for side, count in report.left_out.items():
        whose = "our" if side == "only_ours" else "their"
        report.warnings.append(f"{count:,} of {whose} rows have no counterpart by {', '.join(keys)}")
    return our_rows, their_rows


def _sides(scene: Scene, ours: dict[str, Column], theirs: dict[str, Column], keys: Sequence[str]) -> Sides:
    time_ms = ours[REQUEST_TIME].values

    def describe(row: int) -> Example:
        return {
            "request_id": json_value(ours[REQUEST_ID], row) if REQUEST_ID in ours else None,
            "request_time": iso_time(time_ms[row]),
            "key": {name: json_value(ours[name], row) for name in keys or scene.key if name != REQUEST_ID},
        }

    return Sides(theirs, ours, time_ms, np.ones(len(time_ms), np.bool_), {}, describe)
