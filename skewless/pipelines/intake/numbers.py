"""Integers, floats and booleans from Arrow arrays of any scalar type, text included."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.arrow import from_arrow
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import BOOL, FLOAT64, INT64, DataType
from skewless.pipelines.intake.faults import Converted, Fault, faults_at, faulty
from skewless.pipelines.intake.objects import EXACT_IN_FLOAT
from skewless.pipelines.intake.raw import flags, is_text, matches, only, present, text_array

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
MISSING = r"(?i:|null|none|nan|na|n/a|#n/a|<na>|nat|\\N|[+-]?inf(?:inity)?)"
"""How exports spell a missing value. These are null in every type but text."""

LIKELY_COMMA = "likely ,"
"""A `decimal` that the file's other columns show. A column's own values overrule it."""

_TRUE = r"(?i:true|t|yes|y|on|1(?:[.,]0+)?)"
_FALSE = r"(?i:false|f|no|n|off|0(?:[.,]0+)?)"
_SPACES = " '\u2019\u00a0\u202f"
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_THOUSANDS_OR_FRACTION = r"[+-]?[1-9]\d{0,2}[%s]\d{3}"
_AMBIGUOUS = (
    "is ambiguous: the mark may part thousands or begin a fraction; "
    'say which mark begins a fraction, with `decimal: "."` or `decimal: ","` on the source'
)


def to_ints(array: pa.Array, decimal: str | None) -> Converted:
    type = array.type
    if pa.types.is_uint64(type):
        column = from_arrow(array.view(pa.int64()))
        too_big = column.valid & (column.values < 0)
        return column.null_unless(~too_big), faults_at(too_big, array, "does not fit in an int64")
    if pa.types.is_integer(type) or pa.types.is_boolean(type):
        return from_arrow(array.cast(pa.int64())), []
    if pa.types.is_floating(type):
        return whole_numbers(to_floats(array, decimal)[0], array)
    if pa.types.is_decimal(type):
        return _ints_from_text(array.cast(pa.string()), ".")
    return _ints_from_text(array, decimal) if is_text(array) else refused(array, INT64)


def to_floats(array: pa.Array, decimal: str | None) -> Converted:
    type = array.type
    if pa.types.is_floating(type) or pa.types.is_integer(type) or pa.types.is_boolean(type):
        return from_arrow(array.cast(pa.float64(), safe=False)), []
    if pa.types.is_decimal(type):
        # Through text, because Arrow's direct cast is not correctly rounded.
        return from_arrow(array.cast(pa.string()).cast(pa.float64())), []
    if not is_text(array):
        return refused(array, FLOAT64)
    if decimal in (None, ".") and (clean := try_cast(array, pa.float64())) is not None:
        return from_arrow(clean), []
    numbers, faults = _standard_numbers(array, decimal, whole=False)
    return from_arrow(numbers.cast(pa.float64())), faults


def to_bools(array: pa.Array) -> Converted:
    if pa.types.is_boolean(array.type):
        return from_arrow(array), []
    if is_text(array):
        if (clean := try_cast(array, pa.bool_())) is not None:
            return from_arrow(clean), []
        text = pc.utf8_trim_whitespace(array)
        true, false = matches(text, _TRUE), matches(text, _FALSE)
        given = present(text) & ~matches(text, MISSING)
    else:
        numbers, faults = to_floats(array, ".")
        if faults:
            return refused(array, BOOL)
        true, false, given = numbers.values == 1, numbers.values == 0, numbers.valid
    known = true | false
    return Column.bools(true, given & known), faults_at(given & ~known, array, "is not true or false")


def whole_numbers(floats: Column, shown: pa.Array) -> Converted:
    """Floats as integers, where that is sure to lose nothing. Faults quote `shown`."""
    values = np.where(floats.valid, floats.values, 0.0)
    fraction, rounded = values != np.floor(values), np.abs(values) >= EXACT_IN_FLOAT
    good = ~(fraction | rounded)
    faults = faults_at(fraction, shown, "is not a whole number")
    faults += faults_at(rounded, shown, "is a float too large to be an exact int64; write it as an integer")
    return Column.ints(np.where(good, values, 0.0).astype(np.int64), floats.valid & good), faults


def refused(array: pa.Array, type: DataType) -> Converted:
    return Column.nulls(type, len(array)), faults_at(present(array), array, f"cannot be read as {type}")


def try_cast(text: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Arrow's own parser, which is all or nothing. It is slow to fail, so a few values go first."""
    try:
        text.slice(0, 32).cast(type)
        return text.cast(type)
    except pa.ArrowInvalid:
        return None


def plain_ints(text: pa.Array) -> Column | None:
    """The integers, if all of the text is plain digits. Arrow alone would take hexadecimal too."""
    has_letters = from_arrow(text).values.max(initial=0) > ord("9")
    clean = None if has_letters else try_cast(text, pa.int64())
    return None if clean is None else from_arrow(clean)


def shows_decimal_commas(text: pa.Array) -> bool:
    """Whether all of the text is numbers with a decimal comma, and some could not have a point."""
    if not flags(pc.match_substring(text, ",")).any():
        return False
    text = pc.utf8_trim_whitespace(text)
    are_numbers = matches(text, f"{_written_with(',')}|{MISSING}") | ~present(text)
    return bool(are_numbers.all()) and _detect_decimal(text, whole=False)[0] == ","


def _ints_from_text(text: pa.Array, decimal: str | None) -> Converted:
    if (clean := plain_ints(text)) is not None:
        return clean, []
    numbers, faults = _standard_numbers(text, decimal, whole=True)
    digits = pc.replace_substring_regex(numbers, r"^(?:\+|(-))?0*(\d+)(?:\.0*)?$", r"\1\2")
    is_digits = matches(digits, r"-?\d+")
    fits = matches(digits, r"-?\d{1,18}")
    for pattern, limit in ((r"\d{19}", 2**63 - 1), (r"-\d{19}", -(2**63))):
        within = pc.less_equal(digits, text_array([str(limit)]).cast(digits.type)[0])
        fits |= matches(digits, pattern) & flags(within)
    exact = from_arrow(only(digits, fits).cast(pa.int64()))
    # With so few digits before the exponent, the float is whole only if the number is.
    is_scientific = matches(numbers, r"[+-]?[\d.]{1,16}[eE][+-]?\d{1,2}")
    scaled, inexact = whole_numbers(from_arrow(only(numbers, is_scientific).cast(pa.float64())), text)
    faults += inexact + faults_at(is_digits & ~fits, text, "does not fit in an int64")
    faults += faults_at(present(numbers) & ~is_digits & ~is_scientific, text, "is not a whole number")
    return Column.ints(np.where(fits, exact.values, scaled.values), fits | scaled.valid), faults


def _standard_numbers(written: pa.Array, decimal: str | None, *, whole: bool) -> tuple[pa.Array, list[Fault]]:
    """Numbers as people write them, in the form that Arrow parses. The rest is null."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(written), "\u2212", "-")
    given = present(text) & ~matches(text, MISSING)
    faults = []
    if decimal is None or decimal == LIKELY_COMMA:
        decimal, unsure_marks = _detect_decimal(text, whole=whole, comma_is_likely=decimal is not None)
        if unsure_marks:
            faults = faults_at(matches(text, _THOUSANDS_OR_FRACTION % unsure_marks), written, _AMBIGUOUS)
    unsure = faulty(faults, len(text))
    readable = matches(text, _written_with(decimal)) & ~unsure
    faults += faults_at(given & ~readable & ~unsure, written, "is not a number")
    bare = pc.replace_substring_regex(only(text, readable), f"[{_separators(decimal)}]", "")
    return pc.replace_substring(bare, ",", "."), faults


def _detect_decimal(text: pa.Array, *, whole: bool, comma_is_likely: bool = False) -> tuple[str, str]:
    """The decimal mark that a column shows, and the marks that leave a value such as 1,500 in doubt."""
    point, comma = matches(text, _written_with(".")), matches(text, _written_with(","))
    telling = ~matches(text, _THOUSANDS_OR_FRACTION % ".,")
    shows_point, shows_comma = (point & ~comma & telling).any(), (comma & ~point & telling).any()
    if (shows_comma or (comma_is_likely and not whole)) and not shows_point:
        return ",", "."
    if shows_point and not shows_comma:
        return ".", ""
    return ".", ".," if whole else ","


def _separators(decimal: str) -> str:
    return _SPACES + ("," if decimal == "." else ".")


def _written_with(decimal: str) -> str:
    ungrouped = NUMBER.replace(r"\.", f"[{decimal}]")
    return rf"{ungrouped}|{_GROUPED % _separators(decimal)}(?:[{decimal}]\d*)?"
