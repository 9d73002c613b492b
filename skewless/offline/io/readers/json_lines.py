"""JSON Lines. Arrow reads the fields that keep one type; Python's `json` reads the others.

Those are parsed only for the rows that `where` keeps, so one odd kind of row does not slow a mixed file.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from skewless.errors import InputError
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.json_schema import json_type, paths_under
from skewless.offline.io.readers.text_files import ENCODING_ADVICE, utf8_blocks
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.intake import RawBatch, records_batch, roots_of
from skewless.pipelines.intake.values import EXACT_IN_FLOAT, BadRow, flags, take
from skewless.pipelines.jit import Bools, Ints

_SAMPLE_ROWS = 200
# What may stand before a key in its object: text, other characters, and objects up to three levels deep.
_NO_OBJECT = r'"(?:[^"\\]|\\.)*"|[^"{}]'
_OTHER_MEMBERS = reduce(lambda inner, _: rf"(?:{_NO_OBJECT}|\{{{inner}\}})*", range(3), f"(?:{_NO_OBJECT})*")


class _Lines:
    """The lines of a piece of a file, less the empty ones. `numbers` are their lines in the file."""

    def __init__(self, data: bytes, first_line: int) -> None:
        text = np.frombuffer(data, np.uint8)
        ends = np.append(np.flatnonzero(text == ord("\n")), len(data))
        starts = np.append(0, ends[:-1] + 1)
        filled = np.flatnonzero(ends > starts)
        odd = filled[text[starts[filled]] != ord("{")]
        blank = [line for line in odd.tolist() if not data[starts[line] : ends[line]].strip()]
        filled = np.setdiff1d(filled, blank, assume_unique=True) if blank else filled
        self.data, self.starts, self.ends = data, starts[filled], ends[filled]
        self.numbers = filled + first_line
        self.next_line = first_line + len(ends) - 1
        self.are_objects = len(blank) == len(odd)
        self._parsed: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]]

    def record(self, row: int) -> Any:
        if row not in self._parsed:
            self._parsed[row] = json.loads(self.text(row).decode().lstrip("\ufeff"))
        return self._parsed[row]

    def values(self, name: str, rows: Ints | None) -> list[Any]:
        return [self.record(row).get(name) for row in (range(len(self)) if rows is None else rows.tolist())]

    def records(self, rows: Ints) -> list[Any]:
        return list(map(self.record, rows.tolist()))

    def spell_out(self, path: str, rows: Ints) -> Bools:
        """Where a line surely has the path, or null in place of one of its parents. Nothing is parsed."""
        pattern = ""
        for step in reversed(path.split(".")):
            inside = rf"\s*(?:null|{pattern})" if pattern else ""
            pattern = rf"\{{{_OTHER_MEMBERS}{re.escape(json.dumps(step, ensure_ascii=False))}\s*:{inside}"
        offsets = pa.py_buffer(np.append(self.starts, len(self.data)))
        texts = pa.Array.from_buffers(pa.large_string(), len(self), [None, offsets, pa.py_buffer(self.data)])
        return flags(pc.match_substring_regex(take(texts, rows), f"^{pattern}"))

    def first_with(self, name: str) -> int | None:
        """The first row that may have this key. Escapes can hide one from a search, so then any row may."""
        at = self.data.find(f'"{name}"'.encode())
        if at < 0:
            return None if name.isascii() and "/" not in name else 0
        return int(np.searchsorted(self.starts, at, "right")) - 1


def read_json_lines(
    file: DataFile, encoding: str | None, paths: Collection[str] | None
) -> Iterator[RawBatch]:
    """`paths` None asks for every field."""
    blocks = utf8_blocks(file, encoding)
    first = next(blocks, b"")
    if first[:100].lstrip().startswith(b"["):
        yield _read_array(b"".join([first, *blocks]), file.label)
        return
    line, rest = 1, b""
    for block in chain([first], blocks, [None]):
        data = rest + (block or b"")
        end = len(data) if block is None else data.rfind(b"\n") + 1
        lines, rest = _Lines(data[:end], line), data[end:]
        line = lines.next_line
        if len(lines):
            batch = _read_regular(lines, paths, file.label) or _read_irregular(lines, file.label)
            yield replace(batch, origin=file.label)


def read_json_messages(lines: list[bytes], numbers: Ints, paths: Collection[str], label: str) -> RawBatch:
    """Rows that are one line each, and go by `numbers` in messages."""
    parsed = _Lines(b"\n".join(lines), 0)
    parsed.numbers = numbers[parsed.numbers]
    batch = _read_regular(parsed, paths, label) if len(parsed) else None
    return replace(batch or _read_irregular(parsed, label), origin=label)


def _read_array(data: bytes, label: str) -> RawBatch:
    try:
        records = json.loads(data)
    except (ValueError, RecursionError) as error:
        place = f"{label}:{getattr(error, 'lineno', 1)}"
        raise InputError(f"{place}: {_why_not_json(error)}; write one object on each line") from None
    return replace(records_batch(records, lambda row: f"{label}, row {row + 1}"), origin=label)


def _read_regular(lines: _Lines, paths: Collection[str] | None, label: str) -> RawBatch | None:
    """None if a line is broken, or if a field changes its type where the sample did not look."""
    roots = {root for path in paths or () for root in roots_of(path)}
    firsts = {root: row for root in roots if (row := lines.first_with(root)) is not None}
    rows = {*range(0, len(lines), len(lines) // _SAMPLE_ROWS + 1), *firsts.values()}
    try:
        sample = [lines.record(row) for row in sorted(rows)]
        if not lines.are_objects or not (lines.data.isascii() or lines.data.decode()):
            return None
        names = list(dict.fromkeys(chain.from_iterable(sample)))
        types = {
            name: json_type([row.get(name) for row in sample], paths and paths_under(name, paths))
            for name in (names if paths is None else firsts)
        }
        table = _read_with_arrow(lines, types, everything=paths is None)
    except (ValueError, RecursionError, pa.ArrowNotImplementedError):
        return None
    if table.num_rows != len(lines):
        return None
    exact = {name: table[name] for name in table.schema.names if not _may_be_rounded(table[name])}
    # A key that the search found only inside another object, or inside text, is no column.
    columns = {name: exact.get(name, partial(lines.values, name)) for name in types if name in names}
    batch = RawBatch(len(lines), names, columns, label, _locator(label, lines.numbers), has_header=False)
    return replace(batch, records=lines.records, spells_out=lines.spell_out)


def _read_with_arrow(lines: _Lines, types: dict[str, pa.DataType | None], *, everything: bool) -> pa.Table:
    schema = pa.schema([(name, type) for name, type in types.items() if type is not None])
    longest = int((lines.ends - lines.starts).max())
    return arrow_json.read_json(
        pa.BufferReader(lines.data),
        arrow_json.ReadOptions(block_size=min(max(4 << 20, 2 * longest), 2**31 - 1)),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="error" if everything else "ignore"),
    )


def _may_be_rounded(values: pa.Array | pa.ChunkedArray) -> bool:
    """Whether an integer among floats may have lost digits."""
    if isinstance(values, pa.ChunkedArray):
        return any(map(_may_be_rounded, values.chunks))
    if pa.types.is_struct(values.type):
        return any(map(_may_be_rounded, values.flatten()))
    if pa.types.is_list(values.type):
        return _may_be_rounded(values.flatten())
    return pa.types.is_floating(values.type) and bool(
        (np.abs(from_arrow(values).values) >= EXACT_IN_FLOAT).any()
    )


def _read_irregular(lines: _Lines, label: str) -> RawBatch:
    records, rows, unreadable = [], [], []
    for row in range(len(lines)):
        try:
            records.append(lines.record(row))
            rows.append(row)
        except (ValueError, RecursionError) as error:
            text = lines.text(row).decode(errors="replace").rstrip()
            unreadable.append(BadRow(f"{label}:{lines.numbers[row]}", None, _why_not_json(error), text))
    batch = records_batch(records, _locator(label, lines.numbers[rows]))
    return replace(batch, unreadable=[*unreadable, *batch.unreadable])


def _why_not_json(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return f"is not UTF-8; {ENCODING_ADVICE}"
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at')} at character {error.colno}"
    return "is nested too deeply" if isinstance(error, RecursionError) else "holds a number that is too long"


def _locator(label: str, numbers: Ints) -> Callable[[int], str]:
    return lambda row: f"{label}:{numbers[row]}"
