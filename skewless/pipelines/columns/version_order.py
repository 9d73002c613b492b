"""Orders text as versions are numbered: 9 before 10, and `v9` before `v10`."""

import pyarrow as pa
import pyarrow.compute as pc

from skewless.pipelines.columns.arrow import from_arrow, to_arrow
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import STRING

_WIDTH = 40
_WORD = "[0-9A-Za-z]"
_ISO_TIME = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-][\d:]+)?$"


def as_version(column: Column) -> Column:
    """Returns a column whose byte order is the order of the versions in this one.

    Each run of letters and digits is padded with zeros, so that the longer of two comes last. Ids of one
    length, such as ULIDs, keep their order. So do the digits after a decimal point, though the dots in
    `1.2.10` and `v1.10` are not decimal points. ISO 8601 times are ordered as instants.
    """
    if column.type != STRING:
        return column
    text = to_arrow(column)
    is_dotted = pc.match_substring_regex(text, r"^([vV]\d+|\d+\.\d+)\.\d")
    text = pc.if_else(is_dotted, pc.replace_substring(text, ".", "/"), text)
    padded = pc.replace_substring_regex(text, f"(^|[^0-9A-Za-z.])({_WORD}+)", rf"\1{'0' * _WIDTH}\2")
    padded = pc.replace_substring_regex(padded, f"0*({_WORD}{{{_WIDTH},}})", r"\1")
    is_time = pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d[T ]\d\d:")
    return from_arrow(pc.if_else(is_time, _in_utc(text), padded) if pc.any(is_time).as_py() else padded)


def _in_utc(text: pa.Array) -> pa.Array:
    """Writes each ISO 8601 time in UTC and with no offset, since `00Z` would otherwise come after `00.5Z`."""
    seconds = pc.replace_substring_regex(text, _ISO_TIME, r"\1 \2\4")
    seconds = pc.replace_substring_regex(seconds, r"^(.{19})Z?$", r"\1+00")
    instants = pc.strptime(seconds, "%Y-%m-%d %H:%M:%S%z", "s", error_is_null=True)
    fraction = pc.replace_substring_regex(text, _ISO_TIME, r"\3").cast(pa.string())
    whole = instants.view(pa.timestamp("s")).cast(pa.string())
    return pc.coalesce(pc.binary_join_element_wise(whole, fraction, ".").cast(text.type), text)
