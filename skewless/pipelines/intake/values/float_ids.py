"""Finds ids that a writer turned into floats, in columns that are read as text.

pandas writes `7.0` for 7 in a file where one id is missing, and a spreadsheet writes `1.23457E+11`. Text is
never changed, so `7.0` would be another key than `7`. Only the column as a whole shows that this happened.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.pipelines.columns import STRING, Column, to_arrow
from skewless.pipelines.intake.values.numbers import ROUNDED, WAS_ROUNDED
from skewless.pipelines.intake.values.raw import matches
from skewless.pipelines.jit import Bools

_INTEGER = r"-?\d+"
_FLOAT = r"-?\d{1,15}\.0|-?\d\.\d+E\d+"  # Java writes an exponent from ten million on.
_ROUNDED = rf"{ROUNDED}|-?\d\.\d+e\+(?:1[6-9]|[2-9]\d)|-?\d{{16,}}\.0"
_FIRST_BYTES = 256
_NOT_IN_A_NUMBER = ~np.isin(np.arange(256), list(b"0123456789+-.,eE"))


class IdSpellings(NamedTuple):
    """How one batch spells a column of text: with integers, with anything else, and an example of a float."""

    origin: str
    column: str
    has_integers: bool = False
    has_others: bool = False
    whole_float: str | None = None
    rounded: str | None = None


def id_spellings(columns: Mapping[str, Column], origin: str) -> Iterator[IdSpellings]:
    """Looks at each named column of text. Patterns are slow, so they run only where its bytes could fit."""
    for name, column in columns.items():
        if column.type != STRING or not len(data := column.values):
            continue
        if _NOT_IN_A_NUMBER[data[:_FIRST_BYTES]].any() and not (data == ord("+")).any():
            yield IdSpellings(origin, name, has_others=True)
        elif ord("0") <= data.min() <= data.max() <= ord("9"):
            yield IdSpellings(origin, name, has_integers=True)
        else:
            text = to_arrow(column)
            integers, floats, rounded = (matches(text, kind) for kind in (_INTEGER, _FLOAT, _ROUNDED))
            others = column.valid & (column.lengths > 0) & ~(integers | floats | rounded)
            examples = _first(text, floats), _first(text, rounded)
            yield IdSpellings(origin, name, bool(integers.any()), bool(others.any()), *examples)


def check_id_spellings(seen: Iterable[IdSpellings], advice: str) -> list[str]:
    """Returns a warning for each column whose floats may be ids. Raises InputError if they surely are.

    They surely are if the column holds only whole numbers, and some were rounded, or if one file has only
    floats and another only integers.
    """
    by_column: dict[str, list[IdSpellings]] = defaultdict(list)
    for one in seen:
        by_column[one.column].append(one)
    warnings = []
    for name, parts in by_column.items():
        has_others = any(part.has_others for part in parts)
        if rounded := next((part for part in parts if part.rounded), None):
            warnings.append(f"{rounded.origin}: column {name!r}: {rounded.rounded!r} {WAS_ROUNDED}")
            if not has_others:
                raise InputError(warnings[-1])
        elif not has_others and (
            floats := {part.origin: part.whole_float for part in parts if part.whole_float}
        ):
            integers = {part.origin for part in parts if part.has_integers}
            origin = min(floats.keys() - integers or floats)
            example = f"{origin}: column {name!r}: {floats[origin]!r} is a whole number written as a float"
            if origin not in integers and (others := integers - floats.keys()):
                raise InputError(f"{example}, but {min(others)} has integers, which as text differ; {advice}")
            warnings.append(f"{example}, and as text it differs from the integer; {advice}")
    return warnings


def _first(text: pa.Array, chosen: Bools) -> str | None:
    return text[int(chosen.argmax())].as_py() if chosen.any() else None
