"""JSON bodies: parsed within the limits on nesting and memory, and held to the schema's kinds of value."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from skewless.errors import ServiceError
from skewless.online.service.messages.memory_limits import check_json_memory
from skewless.pipelines.columns import DataType
from skewless.pipelines.intake.values import MAX_NESTING, brief
from skewless.pipelines.jit import Ints

WHOLE_NUMBER = re.compile(r"-?[0-9]{1,19}")

_NULL = type(None)
KINDS: dict[str, tuple[set[type], str]] = {
    "bool": ({bool, _NULL}, "true or false"),
    "int64": ({int, float, str, _NULL}, "a whole number, or its digits as text"),
    "float64": ({int, float, _NULL}, "a number"),
    "timestamp": ({int, str, _NULL}, "milliseconds or ISO 8601 text"),
    "string": ({str, _NULL}, "text"),
    "list": ({list, _NULL}, "a list"),
    "map": ({dict, _NULL}, "an object"),
}
"""For each kind of column, the kinds of JSON value that it takes, and their name in a refusal."""

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_PIECE_BYTES = 128 << 10
_ROWS_START = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"rows"[ \t\r\n]*:[ \t\r\n]*\[')


class RowSplit(NamedTuple):
    """`bounds` are the places of the list's two brackets and, between them, of some commas that end a row."""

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
    """Where a large `{"rows": [...]}` can be cut. None for a small body, or one of another shape."""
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
    """The rows of each piece in turn."""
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


def check_values(given: Mapping[str, Any], types: Mapping[str, DataType], field: str) -> None:
    """Intake reads files too, so it would take `true` for the id 1. A ranker that sends that has a bug."""
    for name, type_ in types.items():
        _check_kinds([given.get(name)], type_, f"{field}.{name}")


def check_columns(given: Mapping[str, Any], types: Mapping[str, DataType], field: str) -> None:
    for name, type_ in types.items():
        if not isinstance(values := given.get(name, []), list):
            raise mistyped(f"{field}.{name}", values, "a list with a value for each row")
        _check_kinds(values, type_, f"{field}.{name}")


def mistyped(field: str, value: object, wanted: str) -> ServiceError:
    return ServiceError(422, f"{field}: expected {wanted}, not {brief(value)}", field)


def _check_kinds(values: list[Any], type_: DataType, field: str) -> None:
    allowed, wanted = KINDS[type_.kind]
    kinds = set(map(type, values))
    if not kinds <= allowed:
        raise mistyped(field, next(value for value in values if type(value) not in allowed), wanted)
    if type_.kind == "int64" and str in kinds:
        texts = list(filter(str.__instancecheck__, values))
        if not all(map(WHOLE_NUMBER.fullmatch, texts)):
            raise mistyped(field, next(text for text in texts if not WHOLE_NUMBER.fullmatch(text)), wanted)
    elif type_.children:
        filled = filter(None, values)
        elements = chain.from_iterable(map(dict.values, filled) if type_.kind == "map" else filled)
        _check_kinds(list(elements), type_.element, field)


def _commas(text: bytes, field: str) -> Iterator[tuple[Ints, Ints]]:
    """For each piece of the text, the places and depths of the commas outside strings. Nothing is parsed.

    Raises 422 where the nesting is too deep.
    """
    plain = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    depth, quoted = 0, False
    last_colons: dict[int, int] = {}
    for start in range(0, len(plain), _PIECE_BYTES):
        piece = np.frombuffer(plain[start : start + _PIECE_BYTES], np.uint8)
        in_text = np.logical_xor.accumulate(piece == ord('"')) ^ quoted
        depths = np.where(in_text, 0, _STEPS[piece]).cumsum(dtype=np.int32) + depth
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
    """The outermost two keys above a place, from the last colon before it at each of their levels."""
    keys = []
    for _, colon in sorted(last_colons.items()):
        if colon >= last_colons.get(1, len(text)):
            end = text.rfind(b'"', 0, colon)
            keys.append(text[text.rfind(b'"', 0, end) + 1 : end].decode(errors="replace"))
    return ".".join(keys) if field == "body" and keys else field
