"""Runs a project's own cases by backfill and through the online path."""

import math
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from skewless.errors import InputError, OperatorError
from skewless.feature_defs.cases import Case
from skewless.feature_defs.plan import Plan
from skewless.jobs.admin.replay import replay
from skewless.offline.backfill import run_backfill
from skewless.offline.lookup import History, request_rows
from skewless.pipelines.columns import to_arrow


@dataclass(frozen=True)
class Difference:
    """One expected value that a runtime did not give. `found` is by runtime, and `row` counts from 1."""

    file: str
    line: int
    case: str
    row: int
    feature: str
    expected: object
    found: dict[str, object]


def run_case(case: Case, plan: Plan) -> tuple[list[Difference], list[str]]:
    """Returns the differences, and warnings that may explain them. It reads none of the project's data."""
    subject = f"{case.place}: {case.name}"
    try:
        history, rows = History(plan, case.data), request_rows(case.scene, case.rows)
        for name, given in case.data.items():
            if given:
                history.read(plan.source(name))
        offline, computed = run_backfill(case.scene, rows, history)
        with tempfile.TemporaryDirectory(prefix="skewless-test-") as state:
            online = replay(plan, case.scene.name, rows, Path(state), history).table
    except (InputError, OperatorError) as error:
        raise type(error)(f"{subject}: {error}") from error
    assert online is not None
    differences = []
    for one in case.expectations:
        expected = _plain(to_arrow(one.value)[0])
        tables = {"backfill": offline, "online": online}
        found = {runtime: _plain(table[one.feature][one.row]) for runtime, table in tables.items()}
        if found["backfill"] != found["online"] or not _agree(expected, found["online"], case.tolerance):
            place = one.place.file, one.place.line
            differences.append(Difference(*place, case.name, one.row + 1, one.feature, expected, found))
    warnings = [*history.warnings, *computed.warnings] if differences else []
    return differences, [f"{subject}: {warning}" for warning in warnings]


def _plain(scalar: pa.Scalar) -> Any:
    """Converts a value to what JSON can hold: a map becomes a dict, and a time becomes text."""
    if scalar.is_valid and pa.types.is_map(scalar.type):
        return {_plain(entry[0]): _plain(entry[1]) for entry in scalar.values}
    if scalar.is_valid and pa.types.is_list(scalar.type):
        return list(map(_plain, scalar.values))
    value = scalar.as_py()
    return value.isoformat(timespec="milliseconds") if isinstance(value, datetime) else value


def _agree(expected: Any, found: Any, tolerance: float) -> bool:
    if isinstance(expected, float) and isinstance(found, float):
        return math.isclose(expected, found, rel_tol=tolerance)
    if isinstance(expected, dict) and isinstance(found, dict):
        return _agree(list(map(list, expected.items())), list(map(list, found.items())), tolerance)
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return all(_agree(a, b, tolerance) for a, b in zip(expected, found, strict=True))
    return bool(expected == found)
