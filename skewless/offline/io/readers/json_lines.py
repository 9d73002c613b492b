"""Reads JSON Lines.

Arrow reads the fields that keep one type, several times faster than a parser that makes Python objects. The
`json` module reads what Arrow cannot express: a field of mixed types, a map, and a block with a broken line,
where it also names the line. A mixed field is parsed only in the rows that `where` keeps.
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
from skewless.files import UNDECODABLE, to_utf8, undecodable_line
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.buffers import owned_by_arrow
from skewless.offline.io.readers.json_schema import json_type, paths_under
from skewless.offline.io.readers.options import ReadOptions
from skewless.offline.io.readers.text_files import line_blocks, not_text
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.intake import RawBatch, records_batch, roots_of
from skewless.pipelines.intake.values import EXACT_IN_FLOAT, BadRow, flags, take
from skewless.pipelines.jit import Bools, Ints

_SAMPLE_ROWS = 200
# What may stand before a key in its object: text, other characters, and objects up to three levels deep.
_NO_OBJECT = r'"(?:[^"\\]|\\.)*"|[^"{}]'
_OTHER_MEMBERS = reduce(lambda inner, _: rf"(?:{_NO_OBJECT}|\{{{inner}\}})*", range(3), f"(?:{_NO_OBJECT})*")
_DECODER = json.JSONDecoder()


def _parse_line(line: bytes) -> Any:
    return _DECODER.decode(line.decode("utf-8-sig"))  # In files that were joined, a later line has a mark.


class _Lines:
    """The lines of a block of text that are not blank. `numbers` holds their line numbers in the file."""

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
            self._parsed[row] = _parse_line(self.text(row))
        return self._parsed[row]

    def values(self, name: str, rows: Ints | None) -> list[Any]:
        return [self.record(row).get(name) for row in (range(len(self)) if rows is None else rows.tolist())]

    def records(self, rows: Ints) -> list[Any]:
        return list(map(self.record, rows.tolist()))

    def surely_have(self, path: str, rows: Ints) -> Bools:
        """Finds, without parsing them, rows that surely have the path or have null for one of its parents."""
        pattern = ""
        for step in reversed(path.split(".")):
            inside = rf"\s*(?:null|{pattern})" if pattern else ""
            pattern = rf"\{{{_OTHER_MEMBERS}{re.escape(json.dumps(step, ensure_ascii=False))}\s*:{inside}"
        offsets = pa.py_buffer(np.append(self.starts, len(self.data)))
        texts = pa.Array.from_buffers(pa.large_string(), len(self), [None, offsets, pa.py_buffer(self.data)])
        return flags(pc.match_substring_regex(take(texts, rows), f"^{pattern}"))

    def first_with(self, name: str) -> int | None:
        """Returns the first row that may have this key. If it could be written with escapes, any row may."""
        at = self.data.find(f'"{name}"'.encode())
        if at < 0:
            return None if name.isascii() and "/" not in name else 0
        return int(np.searchsorted(self.starts, at, "right")) - 1


def read_json_lines(file: DataFile, options: ReadOptions) -> Iterator[RawBatch]:
    """Reads one object from each line, or a file that is one array of objects."""
    undecodable = not_text(options.location.encoding)
    blocks = line_blocks(file, options.location.encoding, options.lines)
    first = next(blocks, b"")
    if options.lines is None and first[:100].lstrip().startswith(b"["):
        yield _read_array(b"".join([first, *blocks]), file.label, undecodable)
        return
    line = options.lines.first_line if options.lines else 1
    for block in chain([first], blocks):
        lines = _Lines(block, line)
        line = lines.next_line
        if len(lines):
            yield _read_lines(lines, None if options.everything else options.paths, file.label, undecodable)


def read_json_messages(messages: list[bytes], offsets: Ints, paths: Collection[str], label: str) -> RawBatch:
    """Reads messages that are each one line that starts with `{`. Errors name a message by its offset."""
    lines = _Lines(b"".join(to_utf8([b"\n".join(messages)])), 0)
    lines.numbers = offsets[lines.numbers]
    return _read_lines(lines, paths, label, "is not UTF-8")


def _read_array(data: bytes, label: str, undecodable: str) -> RawBatch:
    if line := undecodable_line(data):
        raise InputError(f"{label}:{line}: the text {undecodable}")
    try:
        records = json.loads(data)
    except (ValueError, RecursionError) as error:
        place = f"{label}:{getattr(error, 'lineno', 1)}"
        raise InputError(f"{place}: {_why_not_json(error)}; write one object on each line") from None
    return replace(records_batch(records, lambda row: f"{label}, row {row + 1}"), origin=label)


def _read_lines(lines: _Lines, paths: Collection[str] | None, label: str, undecodable: str) -> RawBatch:
    """`paths` None asks for every field. `undecodable` is the cause to give for a line that is not text."""
    return _read_columns(lines, paths, label) or _read_records(lines, label, undecodable)


def _read_columns(lines: _Lines, paths: Collection[str] | None, label: str) -> RawBatch | None:
    """Reads the fields that a sample shows to have one type. Returns None if some line does not fit that."""
    roots = {root for path in paths or () for root in roots_of(path)}
    firsts = {root: row for root in roots if (row := lines.first_with(root)) is not None}
    rows = {*range(0, len(lines), len(lines) // _SAMPLE_ROWS + 1), *firsts.values()}
    try:
        sample = [lines.record(row) for row in sorted(rows)]
        if not lines.are_objects or UNDECODABLE in lines.data:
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
    return replace(batch, records=lines.records, surely_has=lines.surely_have)


def _read_with_arrow(lines: _Lines, types: dict[str, pa.DataType | None], *, everything: bool) -> pa.Table:
    schema = pa.schema([(name, type) for name, type in types.items() if type is not None])
    longest = int((lines.ends - lines.starts).max())
    return arrow_json.read_json(
        pa.BufferReader(owned_by_arrow(lines.data)),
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


def _read_records(lines: _Lines, label: str, undecodable: str) -> RawBatch:
    """Reads each line by itself, and sets the broken ones aside."""
    records, rows, unreadable = [], [], []
    for row, (start, end) in enumerate(zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)):
        try:
            records.append(_parse_line(lines.data[start:end]))
            rows.append(row)
        except (ValueError, RecursionError) as error:
            text = lines.text(row).rstrip()
            cause = undecodable if UNDECODABLE in text else _why_not_json(error)
            unreadable.append(
                BadRow(f"{label}:{lines.numbers[row]}", None, cause, text.decode(errors="replace"))
            )
    batch = records_batch(records, _locator(label, lines.numbers[rows]))
    return replace(batch, origin=label, unreadable=[*unreadable, *batch.unreadable])


def _why_not_json(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at')} at character {error.colno}"
    return "is nested too deeply" if isinstance(error, RecursionError) else "holds a number that is too long"


def _locator(label: str, numbers: Ints) -> Callable[[int], str]:
    return lambda row: f"{label}:{numbers[row]}"
