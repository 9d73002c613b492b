"""Compares our values with those of another system, for a team that is moving from its own pipelines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from skewless.consistency.causes import Root
from skewless.consistency.check.comparison import Comparison, RowLabels, Sides, add_histograms, period_of
from skewless.consistency.check.online_side import served_in_memory
from skewless.consistency.check.subjects import Subject
from skewless.consistency.differences import (
    FeatureFindings,
    Rates,
    Report,
    judge,
    read_typed,
    rounded,
)
from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Compute, Engine, Partitioned, Span, add_up, take_rows
from skewless.offline.lookup import (
    FileFeatures,
    History,
    RequestRows,
    StateReader,
    compute_features,
    needed_bytes,
    request_rows,
)
from skewless.pipelines.columns import STRING, Column, DataType, matched_pairs
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import REQUEST_TIME, Scene, TimeColumn, sources_read


@dataclass(frozen=True)
class OtherSystem:
    """A file of their values, joined to ours on `keys`. `names` has their name for some of our columns."""

    path: str
    keys: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)


def check_against(
    history: History,
    compute: Compute,
    scene: str,
    theirs: OtherSystem,
    *,
    state: Path | str | None,
    rows: str | None,
    time: TimeColumn,
    allow: Rates | None = None,
    days: range | None = None,
) -> Report:
    """Compares their values with what `state` served, or a backfill of `rows`, or else of their own rows.

    With `days`, only the requests of those days are compared.
    It runs only in memory, and raises `InputError` if the rows do not fit.
    """
    plan, spec, span = history.plan, history.plan.scene(scene), Span.of_days(days)
    if (state or rows) and not theirs.keys:
        theirs = replace(theirs, keys=(REQUEST_ID, *spec.key))

    def estimate(enough: float) -> float:
        sources = [] if state else sources_read(spec, with_labels=False)
        ours = needed_bytes(plan, sources, spec, rows, state, enough=enough) if state or rows else 0
        return ours + needed_bytes(plan, () if ours else sources, spec, theirs.path, enough=enough)

    def job(engine: Engine) -> Report:
        if state is not None:
            return _compare(plan, scene, _served(spec, state), theirs, allow, span)
        asked = request_rows(spec, rows, time) if rows else _their_requests(spec, theirs, time.column)
        return _compare(
            plan, scene, _backfilled(spec, asked, history.on(engine), theirs.keys), theirs, allow, span
        )

    if (report := compute.try_in_memory(job, estimate)) is None:
        raise InputError(
            "--against runs only in memory, and these rows do not fit; give a larger --memory, or fewer"
        )
    return report


def _their_requests(scene: Scene, theirs: OtherSystem, time_column: str) -> RequestRows:
    """Returns the requests in their file, under our names."""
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


def _backfilled(scene: Scene, rows: RequestRows, history: History, keys: Sequence[str]) -> dict[str, Column]:
    """Returns our values for the rows. A key that the scene does not declare is taken from them as text."""
    own = Partitioned.of(rows.scene_rows(scene))
    computed = compute_features(scene, scene.columns, own, FileFeatures(history)).only()
    extras = {name: rows.extra(name, STRING) for name in (REQUEST_ID, *keys) if name not in computed.columns}
    return computed.columns | {name: column for name, column in extras.items() if column is not None}


def _served(scene: Scene, state: Path | str) -> dict[str, Column]:
    """Returns our values as the winners were served them, as far as every plan that served has them."""
    reader, parts = StateReader(state), []
    for logs in reader.logs(scene.name):
        winners, served = served_in_memory(reader, logs)
        columns = {**served.columns, REQUEST_ID: winners.request_id}
        parts.append(take_rows(columns, np.flatnonzero(winners.digest.valid)))
    if not parts:
        raise InputError(f"{state} has no requests of scene {scene.name!r}")
    types = [{name: column.type for name, column in part.items()} for part in parts]
    shared = [name for name, type in types[0].items() if all(other.get(name) == type for other in types)]
    return {name: Column.concat([part[name] for part in parts]) for name in shared}


def _compare(
    plan: Plan, scene: str, ours: Mapping[str, Column], theirs: OtherSystem, allow: Rates | None, span: Span
) -> Report:
    """Compares the features that both have, in the rows that both have."""
    spec = plan.scene(scene)
    names = [name for name in spec.features if name in ours and name not in theirs.keys]
    columns = _read(theirs, {name: column.type for name, column in ours.items()}, names)
    report = Report(scene, plan.fingerprint, {name: FeatureFindings() for name in names}, against=theirs.path)
    our_rows, their_rows = _joined(ours, columns, theirs.keys, span, report)
    sides = _sides(spec, take_rows(ours, our_rows), take_rows(columns, their_rows), theirs.keys)
    comparison = Comparison.of(plan, report)
    rows, counts = comparison.count(sides)
    report = comparison.counted(counts, period_ms := period_of(counts.span))
    if counts.mismatching:
        cases = take_rows(sides, rows)
        nearly = {
            name: rounded(cases.online[name], cases.offline[name], as_float32=True)
            for name in counts.mismatching
        }
        blame = {
            name: {Root("rounding", name): own, Root("unexplained", name): ~own}
            for name, own in nearly.items()
        }
        found = comparison.describe(period_ms, lambda root: Subject("feature", root.feature), cases, blame)
        for title, witness in found.witnesses.items():
            found.report.findings[title].examples = [witness.example]
        report = add_up([report, found.report])
        add_histograms(report, Partitioned.of(sides), counts.mismatching)
    judge(report, plan, allow or {})
    if absent := [name for name in names if name not in columns]:
        report.warnings.append(f"not compared, as {theirs.path} lacks them: {', '.join(absent)}")
    return report


def _read(theirs: OtherSystem, types: Mapping[str, DataType], features: Sequence[str]) -> dict[str, Column]:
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
    ours: Mapping[str, Column], theirs: Mapping[str, Column], keys: Sequence[str], span: Span, report: Report
) -> tuple[Ints, Ints]:
    """Pairs the rows in the span. Only a row of ours dates one of theirs, so then none is `only_theirs`."""
    inside = span.holds(ours[REQUEST_TIME].values)
    if not keys:
        return np.flatnonzero(inside), np.flatnonzero(inside)
    our_rows, their_rows = matched_pairs([ours[name] for name in keys], [theirs[name] for name in keys])
    our_rows, their_rows = our_rows[inside[our_rows]], their_rows[inside[our_rows]]
    counts = {"only_ours": int(inside.sum()), "only_theirs": len(theirs[keys[0]]) if span == Span() else 0}
    report.left_out = {side: count - len(our_rows) for side, count in counts.items() if count > len(our_rows)}
    for side, count in report.left_out.items():
        whose = "our" if side == "only_ours" else "their"
        report.warnings.append(f"{count:,} of {whose} rows have no counterpart by {', '.join(keys)}")
    return our_rows, their_rows


def _sides(
    scene: Scene, ours: Mapping[str, Column], theirs: Mapping[str, Column], keys: Sequence[str]
) -> Sides:
    time_ms, count = ours[REQUEST_TIME].values, len(ours[REQUEST_TIME])
    key = {name: ours[name] for name in keys or scene.key if name != REQUEST_ID}
    labels = RowLabels(
        ours.get(REQUEST_ID) or Column.nulls(STRING, count),
        key,
        time_ms,
        np.arange(count),
        np.zeros(count, np.int64),
    )
    return Sides(theirs, ours, labels, np.ones(count, np.bool_), np.zeros(count, np.bool_), {})
