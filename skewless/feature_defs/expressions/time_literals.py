"""Reads a text literal as a time when it is compared with a timestamp, as SQL does."""

from collections.abc import Sequence
from typing import Any

from skewless.errors import SignatureError
from skewless.pipelines.columns import INT64, STRING, TIMESTAMP, DataType, list_of
from skewless.pipelines.intake.values import YEAR_10000_MS, text_array, to_times
from skewless.pipelines.specs import Constant, Expr, TimeColumn

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "contains")


def with_time_literals(operator: str, args: Sequence[Expr]) -> Sequence[Expr]:
    """Returns a call's arguments, with any such text converted to UTC milliseconds."""
    if operator in _COMPARISONS and any(_holds(arg.type, TIMESTAMP) for arg in args):
        return [_read(arg) if isinstance(arg, Constant) and _holds(arg.type, STRING) else arg for arg in args]
    return args


def _holds(type: DataType, scalar: DataType) -> bool:
    return type in (scalar, list_of(scalar))


def _read(text: Constant) -> Constant:
    if isinstance(text.value, tuple):
        return Constant(tuple(map(_time_ms, text.value)), list_of(INT64))
    return Constant(_time_ms(text.value), INT64) if isinstance(text.value, str) else text


def _time_ms(text: Any) -> int | None:
    if text is None:
        return None
    column, _ = to_times(text_array([text]), TimeColumn(""), YEAR_10000_MS)
    if not column.valid[0]:
        raise SignatureError(
            f"{text!r} is compared with a timestamp, but is not a time; "
            "write it as ISO 8601, such as '2024-03-01' or '2024-03-01T08:00:00+01:00'"
        )
    return int(column.values[0])
