"""Limits the memory that a body may take once it is decoded.

A body's size alone does not bound that: `{},` is 3 bytes on the wire and 100 in memory, and a column of
nulls in Arrow is none. So what a body holds is counted before it is decoded, and its memory is estimated
from the figures here, which were measured as peak resident memory.
"""

from skewless.errors import ServiceError

ARROW_VALUE_BYTES = 16
CELL_BYTES = 30
"""The memory for one column of one row, or one element of a list, with the copies that ingest makes."""
ROW_BYTES = 200
"""The memory to merge one row into the store."""
BAD_ROW_BYTES = 1200
"""The memory for one bad row, with its line in the quarantine."""

_JSON_BYTES = {b",": 56, b":": 40, b"[": 100, b"{": 100}
_FOR_ANY_BODY_BYTES = 64 << 20
_TIMES_ITS_SIZE = 8
_NEVER_TOO_LARGE_BYTES = _FOR_ANY_BODY_BYTES // max(_JSON_BYTES.values())


def check_memory(needed_bytes: int, body_bytes: int, field: str) -> None:
    """Raises 413 if a body of this size may not take that much memory."""
    if needed_bytes > (allowed_bytes := _FOR_ANY_BODY_BYTES + _TIMES_ITS_SIZE * body_bytes):
        raise ServiceError(
            413,
            f"{field} has too many values for the body's size: they would take {needed_bytes >> 20:,} MiB of "
            f"memory or more, and may take {allowed_bytes >> 20:,} MiB. Send fewer in each request",
            field,
        )


def check_json_memory(text: bytes, field: str) -> None:
    """Raises 413 if parsing `text` at once would take too much memory.

    Brackets and commas inside strings count too, since intake may parse those strings as JSON.
    """
    if len(text) > _NEVER_TOO_LARGE_BYTES:
        check_memory(sum(text.count(mark) * size for mark, size in _JSON_BYTES.items()), len(text), field)
