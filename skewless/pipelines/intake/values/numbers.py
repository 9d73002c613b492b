"""Converts Arrow arrays of any scalar type, including text, to integers, floats and booleans."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns import BOOL, FLOAT64, INT64, Column, DataType, from_arrow
from skewless.pipelines.intake.values.bad_values import Converted, Fault, faults_at
from skewless.pipelines.intake.values.objects import EXACT_IN_FLOAT
from skewless.pipelines.intake.values.raw import Raw, flags, is_text, matches, only, present, text_array

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
MISSING = r"(?i:|null|none|[+-]?nan(?:\(\w*\))?|na|n/a|#n/a|<na>|nat|\\N|[+-]?inf(?:inity)?)"
"""How exports spell a missing value. These are null in every type but text."""

THOUSANDS_OR_FRACTION = r"[+-]?[1-9]\d{0,2}[%s]\d{3}"
"""A number such as 1,500 or 1.500, with the marks to fill in."""

ROUNDED = r"[+-]?\d(?:(?:[.,]\d{1,5})?E\+(?:1[1-9]|[2-9]\d)|[.,]\d{5}e\+(?:0[6-9]|[1-9]\d))"
"""A long number of which a spreadsheet, or C's %g, kept six digits: 1.23457E+11 or 1.23457e+06."""
WAS_ROUNDED = "has lost digits, as a long number does in a spreadsheet; export it again with all of them"

_TRUE = r"(?i:true|t|yes|y|on|1(?:[.,]0+)?)"
_FALSE = r"(?i:false|f|no|n|off|0(?:[.,]0+)?)"
_SPACES = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
DECLARE_DECIMAL = 'say which mark begins a fraction, with `decimal: "."` or `decimal: ","` on the source'
_AMBIGUOUS = f"is ambiguous: the mark may part thousands or begin a fraction; {DECLARE_DECIMAL}"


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
        return _ints_from_text(decimal_text(array), ".")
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
    """Converts the floats that are exact integers. The faults for the others quote the values in `shown`."""
    values = np.where(floats.valid, floats.values, 0.0)
    fraction, rounded = values != np.floor(values), np.abs(values) >= exact_below(shown)
    good = ~(fraction | rounded)
    faults = faults_at(fraction, shown, "is not a whole number")
    faults += faults_at(rounded, shown, f"{lost_digits(shown)}; write it as an integer")
    return Column.ints(np.where(good, values, 0.0).astype(np.int64), floats.valid & good), faults


def exact_below(array: pa.Array) -> int:
    """Returns the size from which a float of the array's type may be the rounding of another whole number."""
    return {pa.float32(): 2**24, pa.float16(): 2**11}.get(array.type, EXACT_IN_FLOAT)


def lost_digits(array: pa.Array) -> str:
    bits = array.type.bit_width if pa.types.is_floating(array.type) else 64
    return f"is a {bits}-bit float too large to be an exact int64, so it may have lost digits"


def decimal_text(array: pa.Array) -> pa.Array:
    """Spells decimals as they are written, but whole ones as integers: a warehouse's 7.000000000 is 7."""
    if array.type.scale <= 0:
        return array.cast(pa.decimal256(76, 0) if array.type.scale else array.type).cast(pa.string())
    return pc.replace_substring_regex(array.cast(pa.string()), r"^(?:(0)\.?E.*|(-?\d+)\.0+)$", r"\1\2")


def digits_of(value: Decimal) -> str:
    """As `decimal_text`, for one value. One with hundreds of digits keeps its exponent."""
    return str(int(value) if value.adjusted() < 100 and value == value.to_integral_value() else value)


def refused(array: Raw, type: DataType) -> Converted:
    """Returns a fault for every value that is not null."""
    return Column.nulls(type, len(array)), faults_at(present(array), array, f"cannot be read as {type}")


def try_cast(text: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Parses all of the text with Arrow, or returns None. Arrow is slow to fail, so a few values go first."""
    try:
        text.slice(0, 32).cast(type)
        return text.cast(type)
    except pa.ArrowInvalid:
        return None


def plain_ints(text: pa.Array) -> Column | None:
    """Parses the text if all of it is plain digits. Arrow alone would accept hexadecimal too."""
    has_letters = from_arrow(text).values.max(initial=0) > ord("9")
    clean = None if has_letters else try_cast(text, pa.int64())
    return None if clean is None else from_arrow(clean)


def written_with(decimal: str) -> str:
    """Returns the pattern of a number with this decimal mark, and with or without grouped thousands."""
    ungrouped = NUMBER.replace(r"\.", f"[{decimal}]")
    groups = rf"(?:[{_SPACES}]\d{{3}})+|(?:[{_OTHER_MARK[decimal]}]\d{{3}})+"
    return rf"{ungrouped}|[+-]?[1-9]\d{{0,2}}(?:{groups})(?:[{decimal}]\d*)?"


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
    is_rounded = is_scientific & matches(numbers, ROUNDED)
    floats = from_arrow(only(numbers, is_scientific & ~is_rounded).cast(pa.float64()))
    scaled, inexact = whole_numbers(floats, text)
    faults += faults_at(is_rounded, text, WAS_ROUNDED)
    faults += inexact + faults_at(is_digits & ~fits, text, "does not fit in an int64")
    faults += faults_at(present(numbers) & ~is_digits & ~is_scientific, text, "is not a whole number")
    return Column.ints(np.where(fits, exact.values, scaled.values), fits | scaled.valid), faults


def _standard_numbers(written: pa.Array, decimal: str | None, *, whole: bool) -> tuple[pa.Array, list[Fault]]:
    """Rewrites numbers as people write them into the form that Arrow parses. Other text becomes null.

    With no `decimal`, each number has the mark that its own text allows, and the point if it allows both.
    That leaves 1,500 in doubt, and 1.500 too where the number must be `whole`.
    """
    text = pc.replace_substring(pc.utf8_trim_whitespace(written), "\u2212", "-")
    unread = present(text) & ~matches(text, MISSING)
    faults = []
    if decimal is None:
        ambiguous = matches(text, THOUSANDS_OR_FRACTION % (".," if whole else ","))
        faults = faults_at(ambiguous, written, _AMBIGUOUS)
        unread &= ~ambiguous
    numbers = []
    for mark in decimal or ".,":
        readable = unread & matches(text, written_with(mark))
        bare = pc.replace_substring_regex(only(text, readable), f"[{_SPACES}{_OTHER_MARK[mark]}]", "")
        numbers.append(pc.replace_substring(bare, ",", "."))
        if not (unread := unread & ~readable).any():
            break
    return pc.coalesce(*numbers), faults + faults_at(unread, written, "is not a number")
