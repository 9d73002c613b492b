"""Parses JSON bodies within the limits on nesting and memory. A large batch of rows is parsed in pieces."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from skewless.errors import ServiceError
from skewless.online.service.messages.memory_limits import check_json_memory
from skewless.pipelines.intake.values import MAX_NESTING
from skewless.pipelines.jit import Ints

_DEPTH_CHANGES = np.zeros(256, np.int8)
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1
_PIECE_BYTES = 128 << 10
_ROWS_START = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"rows"[ \t\r\n]*:[ \t\r\n]*\[')


class RowSplit(NamedTuple):
    """Where to cut a list of rows. `bounds` are the offsets of its `[`, of some commas and of its `]`."""

    row_count: int
    bounds: list[int]


def parse_json(text: bytes, field: str = "body") -> Any:
    if text.count(b"[") + text.count(b"{") > MAX_NESTING:
        for _ in _commas(text, field):  # Only to refuse deep nesting.
            pass
    check_json_memory(text, field)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ServiceError(400, f"{field} is not valid JSON: {error}", field) from None


def split_rows(body: bytes) -> RowSplit | None:
    """Finds where a large `{"rows": [...]}` can be cut. Returns None for a small body, or any other JSON."""
    if len(body) <= _PIECE_BYTES or not (start := _ROWS_START.match(body)):
        return None
    end = body.rfind(b"]")
    if body[end + 1 :].strip(b" \t\r\n") != b"}":
        return None
    row_count, cuts = 1, []
    for places, depths in _commas(body, "body"):
        if (depths < 2).any():
            return None
        row_ends = places[depths == 2]
        row_count += len(row_ends)
        cuts += row_ends[-1:].tolist()
    return RowSplit(row_count, [start.end() - 1, *cuts, end]) if cuts else None


def parse_rows(body: bytes, split: RowSplit) -> Iterator[list[Any]]:
    """Yields the rows of each piece in turn."""
    for start, end in pairwise(split.bounds):
        piece = b"[%b]" % body[start + 1 : end]
        check_json_memory(piece, "rows")
        try:
            if not (rows := orjson.loads(piece)):
                raise orjson.JSONDecodeError("a comma has no row beside it", "", 0)
        except orjson.JSONDecodeError as error:
            place = start + len(error.doc[: error.pos].encode())
            raise ServiceError(
                400, f"body is not valid JSON: {error.msg}, near byte {place:,}", "body"
            ) from None
        yield rows


def _commas(text: bytes, field: str) -> Iterator[tuple[Ints, Ints]]:
    """Yields the offsets and depths of the commas outside strings, piece by piece, without parsing the text.

    Raises 422 where the nesting is too deep.
    """
    plain = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    depth, quoted = 0, False
    last_colons: dict[int, int] = {}
    for start in range(0, len(plain), _PIECE_BYTES):
        piece = np.frombuffer(plain[start : start + _PIECE_BYTES], np.uint8)
        in_text = np.logical_xor.accumulate(piece == ord('"')) ^ quoted
        depths = np.where(in_text, 0, _DEPTH_CHANGES[piece]).cumsum(dtype=np.int32) + depth
        too_deep = depths > MAX_NESTING
        colons = np.flatnonzero((piece == ord(":")) & ~in_text & ~np.logical_or.accumulate(too_deep))
        for level in (1, 2):
            if len(found := colons[depths[colons] == level]):
                last_colons[level] = start + int(found[-1])
        if too_deep.any():
            path = _path(plain, last_colons, field)
            raise ServiceError(422, f"{path} is nested more than {MAX_NESTING} levels deep", path)
        depth, quoted = int(depths[-1]), bool(in_text[-1])
        commas = np.flatnonzero((piece == ord(",")) & ~in_text)
        yield start + commas, depths[commas]


def _path(text: bytes, last_colons: Mapping[int, int], field: str) -> str:
    """Names the field that is too deep, from the keys before the last colons at the two outermost levels."""
    keys = []
    for _, colon in sorted(last_colons.items()):
        if colon >= last_colons.get(1, len(text)):
            end = text.rfind(b'"', 0, colon)
            keys.append(text[text.rfind(b'"', 0, end) + 1 : end].decode(errors="replace"))
    return ".".join(keys) if field == "body" and keys else field
