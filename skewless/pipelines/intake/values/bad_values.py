"""Records the values and rows that could not be read.

Faults stay in arrays until they are shown, so a million bad cells cost no more than good ones.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from skewless.pipelines.columns import Column
from skewless.pipelines.intake.values.raw import Raw, as_object, take
from skewless.pipelines.jit import Bools, Ints

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 2


@dataclass(frozen=True)
class Fault:
    """The `values` at `rows` are bad for one reason. `cause` is that reason, or gives it for a value."""

    rows: Ints
    values: Raw
    cause: str | Callable[[Any], str]
    column: str = ""
    advice: str = ""

    def without(self, is_left_out: Bools) -> Fault:
        """Returns the same fault for the rows that are not left out."""
        kept = np.flatnonzero(~is_left_out[self.rows])
        return replace(self, rows=self.rows[kept], values=take(self.values, kept))

    def explain(self, position: int) -> str:
        """Says in a sentence what is wrong with one of the values."""
        value = self.values[position]
        if not isinstance(self.values, list):
            try:
                value = as_object(value)
            except (OverflowError, ValueError, KeyError):  # A timestamp beyond Python's calendar or zones.
                value = value.value
        cause = self.cause if isinstance(self.cause, str) else self.cause(value)
        return f"{'an empty value' if value is None else brief(value)} {cause}{self.advice}"


Converted: TypeAlias = tuple[Column, list[Fault]]
"""A column that is null wherever a value was bad, and why."""


@dataclass(frozen=True)
class BadRow:
    """A row that was left out. `place` is such as `items.csv:12`, and `row` holds its raw values."""

    place: str
    column: str | None
    cause: str
    row: Mapping[str, Any] | str = field(default="", compare=False)

    def __str__(self) -> str:
        column = "" if self.column is None else f"column {self.column!r}: "
        return f"{self.place}: {column}{self.cause}"


def brief(value: object) -> str:
    """Quotes a value for a message, shortened if it is long."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    return _BRIEF.repr(value)


def faults_at(bad: Bools, values: Raw, cause: str | Callable[[Any], str]) -> list[Fault]:
    rows = np.flatnonzero(bad)
    return [Fault(rows, take(values, rows), cause)] if len(rows) else []


def renumber_faults(faults: list[Fault], rows: Ints) -> list[Fault]:
    """Turns positions in a selection, or among the elements of lists, into the rows that those came from."""
    return [replace(fault, rows=rows[fault.rows]) for fault in faults]


def faulty(faults: list[Fault], length: int) -> Bools:
    """Marks the rows that have a fault."""
    bad = np.zeros(length, np.bool_)
    for fault in faults:
        bad[fault.rows] = True
    return bad
