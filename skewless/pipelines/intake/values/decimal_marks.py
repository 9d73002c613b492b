"""Refuses data in which `1.500` stands among decimal commas, and so may mean 1500.

Each number is read by itself, and with no declared `decimal`, `1.500` is 1.5. The other rows never change a
value. They can only show that the data as a whole needs the declaration.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import InputError
from skewless.pipelines.columns import FLOAT64, INT64, DataType, from_arrow
from skewless.pipelines.intake.values.bad_values import brief
from skewless.pipelines.intake.values.numbers import THOUSANDS_OR_FRACTION, written_with
from skewless.pipelines.intake.values.objects import by_kind
from skewless.pipelines.intake.values.raw import Raw, is_text, matches, take
from skewless.pipelines.jit import Bools, Ints

_FIRST_ROWS = 100


class DecimalExamples(NamedTuple):
    """The first example of each way in which a column writes numbers, or None where there is none.

    `comma` can only have a decimal comma, and `point` only a decimal point. `doubtful` is such as `1.500`.
    """

    origin: str
    column: str
    comma: str | None
    point: str | None
    doubtful: str | None


def decimal_examples(values: Raw, declared: DataType, origin: str, column: str) -> list[DecimalExamples]:
    """Finds examples in a column of numbers that are written as text with a point or a comma."""
    if declared not in (INT64, FLOAT64):
        return []
    if isinstance(values, list) and not any(issubclass(kind, str) for kind in set(map(type, values))):
        return []
    arrays = [part for _, part in by_kind(values)] if isinstance(values, list) else [values]
    texts = (array for array in arrays if not isinstance(array, list) and is_text(array))
    return [DecimalExamples(origin, column, *found) for text in texts if any(found := _examples(text))]


def refuse_mixed_marks(seen: Iterable[DecimalExamples], advice: str) -> None:
    """Raises InputError for a doubtful number if any column has decimal commas.

    A column that shows decimal points and no commas is trusted, whatever the other columns show.
    """
    seen = list(seen)
    with_commas = {one.column: one for one in reversed(seen) if one.comma}
    trusted = {one.column for one in seen if one.point} - with_commas.keys()
    for one in seen:
        if with_commas and one.doubtful and one.column not in trusted:
            other = with_commas.get(one.column) or next(iter(with_commas.values()))
            raise InputError(
                f"{one.origin}: column {one.column!r}: {brief(one.doubtful)} is ambiguous beside numbers "
                f"with a decimal comma, such as {brief(other.comma)} in {other.column!r}; {advice}"
            )


def _examples(written: pa.Array) -> tuple[str | None, str | None, str | None]:
    """Finds the three examples. Patterns are slow, so each runs only on the rows whose bytes could fit it."""
    data = from_arrow(written).values
    has_commas = (data == ord(",")).any()
    if not has_commas and not (data == ord(".")).any():
        return None, None, None
    try:
        text = (
            written if ord(" ") < data.min() <= data.max() <= ord("~") else pc.utf8_trim_whitespace(written)
        )
    except pa.ArrowInvalid:  # Text that is not UTF-8, which typing refuses.
        return None, None, None
    points, commas = _counts(text, "."), _counts(text, ",") if has_commas else 0
    column = from_arrow(text)
    ends_in_three = (points == 1) & (column.lengths > 4)
    ends_in_three[ends_in_three] = column.values[column.offsets[1:][ends_in_three] - 4] == ord(".")
    return (
        _first(text, (commas > 0) | (points > 1), written_with(","), unless=written_with(".")),
        _first(text, (points > 0) | (commas > 1), written_with("."), unless=written_with(",")),
        _first(text, ends_in_three, THOUSANDS_OR_FRACTION % "."),
    )


def _counts(text: pa.Array, mark: str) -> Ints:
    counts = from_arrow(pc.count_substring(text, mark).cast(pa.int64()))
    return counts.values * counts.valid


def _first(text: pa.Array, candidates: Bools, pattern: str, unless: str | None = None) -> str | None:
    for rows in np.split(np.flatnonzero(candidates), [_FIRST_ROWS]):
        some = take(text, rows)
        fits = matches(some, pattern) & ~matches(some, unless) if unless else matches(some, pattern)
        if fits.any():
            return some[int(fits.argmax())].as_py()
    return None
