"""Orders text as versions are numbered: 9 before 10, and `v9` before `v10`."""

import pyarrow.compute as pc

from skewless.pipelines.columns.arrow import from_arrow, to_arrow
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import STRING

_WIDTH = 40
_WORD = "[0-9A-Za-z]"


def as_version(column: Column) -> Column:
    """Returns a column whose byte order is the order of the versions in this one.

    Each run of letters and digits is padded with zeros, so that the longer of two comes last. Ids of one
    length, such as ULIDs, keep their order. So do ISO 8601 times and the digits after a decimal point,
    though the dots in `1.2.10` and `v1.10` are not decimal points.
    """
    if column.type != STRING:
        return column
    text = to_arrow(column)
    is_dotted = pc.match_substring_regex(text, r"^([vV]\d+|\d+\.\d+)\.\d")
    text = pc.if_else(is_dotted, pc.replace_substring(text, ".", "/"), text)
    padded = pc.replace_substring_regex(text, f"(^|[^0-9A-Za-z.])({_WORD}+)", rf"\1{'0' * _WIDTH}\2")
    padded = pc.replace_substring_regex(padded, f"0*({_WORD}{{{_WIDTH},}})", r"\1")
    return from_arrow(pc.if_else(pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d[T ]\d\d:"), text, padded))
