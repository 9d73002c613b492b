"""Checks the quotes of a CSV file before Arrow parses it.

After a quote that is not closed properly, Arrow takes the rows below for part of that cell and reports
nothing. So it is only given whole rows in which each quoted cell ends at a delimiter.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import InputError
from skewless.offline.io.readers.csv_layout import STAND_IN, CsvLayout

# The text between two quotes: in any cell, and in a cell of one line.
_PLAIN = rb'[^"]*', rb'[^"\r\n]*'
_BACKSLASHED = rb'(?:[^"\\]|\\[\s\S])*', rb'(?:[^"\\\r\n]|\\[^\r\n])*'
_OFTEN_UNQUOTED = ("\t", "\x01", STAND_IN)
_LINE_END = rb"(?:\r\n|\r|\n)"
_LINE = re.compile(rb"([^\r\n]*)" + _LINE_END)


class WholeRows(NamedTuple):
    """Rows that Arrow can parse. If `is_one_line_each`, no cell holds a line break."""

    text: bytes
    is_one_line_each: bool


class BadQuotes(InputError):
    """The row after those that were yielded has a quoted cell that does not end properly."""


def whole_rows(blocks: Iterable[bytes], layout: CsvLayout) -> Iterator[WholeRows]:
    """Cuts blocks of whole lines into blocks of whole rows, which Arrow then reads as they were meant."""
    grammar, rest = _RowGrammar(layout), b""
    waiting: list[bytes] = []
    for block, following in pairwise(chain(blocks, [None])):
        waiting.append(block or b"")
        if following is not None and sum(map(len, waiting)) < len(rest):
            continue  # A cell that spans many blocks is not scanned again for each of them.
        rows, rest = grammar.split(rest + b"".join(waiting), is_last=following is None)
        waiting.clear()
        yield rows
        if grammar.needs_escape(rest):
            raise BadQuotes(
                "a quoted cell in this row holds \\\"; set `escape: '\\'` if that stands for a quote, as in "
                "Spark's CSV, or `escape: '\"'` if the backslash is text"
            )
        if rest and (following is None or not grammar.is_unfinished(rest)):
            raise BadQuotes(
                "a quoted cell in this row does not end at a delimiter, so the rows below cannot be told "
                'apart; close the quote, and write a quote inside as "", or set the `escape`'
            )


class RowEnds:
    """Follows a file's blocks of lines, to tell which of them end outside a quoted cell."""

    def __init__(self, layout: CsvLayout) -> None:
        self._grammar = _RowGrammar(layout)
        self._rest: bytes | None = b""

    def ends_row(self, block: bytes) -> bool:
        """After a row that is longer than a block, as one with an unclosed quote is, it says no to all."""
        if self._rest is not None:
            rest = self._grammar.split(self._rest + block, is_last=False)[1]
            self._rest = rest if len(rest) <= len(block) else None
        return self._rest == b""


class _RowGrammar:
    """Regular expressions for the rows of one file."""

    def __init__(self, layout: CsvLayout) -> None:
        self._layout = layout
        delimiter = rb"\x%02x" % ord(layout.delimiter)
        padding, space = (b" *", b" ") if layout.padded else (b"", b"")
        unquoted = rb'[^"%b%b\r\n][^%b\r\n]*' % (space, delimiter, delimiter)  # It may hold a later quote.

        def value_with(inside: bytes) -> bytes:
            return b'(?:(?:"%b")+|%b|)' % (inside, unquoted)

        def row_with(inside: bytes, cells: bytes = b"*") -> bytes:
            value = padding + value_with(inside)
            return b"(?:%b%b)%b%b%b" % (value, delimiter, cells, value, _LINE_END)

        inside, in_one_line = _BACKSLASHED if layout.escape == "\\" else _PLAIN
        self._leading_rows = b"^(?:%b)*" % row_with(inside)
        self._leading_one_line_rows = b"^(?:%b)*" % row_with(in_one_line)
        self._padded_cell = b" *(%b(?:%b|%b))" % (value_with(inside), delimiter, _LINE_END)
        self._bare_backslash = rb'((?:^|[%b\r\n])(?:"%b")+|\\")|(\\)' % (delimiter, inside)
        self._one_line_row = re.compile(row_with(in_one_line))
        self._backslashed_row = re.compile(row_with(_BACKSLASHED[1]))
        self._full_row = re.compile(row_with(inside, b"{%d}" % (len(layout.names) - 1)))
        cells = b"(?:%b%b%b)*" % (padding, value_with(inside), delimiter)
        self._unfinished_row = re.compile(b'%b%b(?:"%b")*"%b' % (cells, padding, inside, inside))

    def split(self, text: bytes, *, is_last: bool) -> tuple[WholeRows, bytes]:
        """Returns the rows that are ready for Arrow, and the text from the first row that is not."""
        layout = self._layout
        others = _replace(text, self._leading_one_line_rows, b"") if b'"' in text else b""
        if layout.delimiter in _OFTEN_UNQUOTED and layout.escape != "\\":
            repaired, rest = self._repair_rows(others, is_last)
            rows = text[: len(text) - len(others)] + repaired
        else:
            is_stuck = not others or self.needs_escape(others)
            rest = others if is_stuck else _replace(others, self._leading_rows, b"")
            rows = text[: len(text) - len(rest)]
        if layout.padded:
            rows = _replace(rows, self._padded_cell, rb"\1")
        if layout.escape == "\\" and b"\\" in rows:
            # Spark escapes only inside quotes, where Arrow would take any backslash for an escape.
            rows = _replace(rows, self._bare_backslash, rb"\1\2\2")
            # Even there, only a quote and a backslash are escaped.
            rows = _replace(rows, rb'(\\["\\])|(\\)', rb"\1\2\2")
        return WholeRows(rows, not others), rest

    def needs_escape(self, text: bytes, start: int = 0) -> bool:
        """Whether a row that is not standard CSV would be whole if a backslash escaped its quotes."""
        row = self._backslashed_row.match(text, start) if self._layout.escape is None else None
        return bool(row and b'\\"' in row[0] and not self._one_line_row.match(text, start))

    def is_unfinished(self, text: bytes, start: int = 0) -> bool:
        """Whether the text ends inside a quoted cell of its first row, which more text may close."""
        return bool(self._unfinished_row.fullmatch(text, start))

    def _repair_rows(self, text: bytes, is_last: bool) -> tuple[bytes, bytes]:
        """Keeps as text the quotes of a row in which they do not enclose cells.

        Many writers of tabs and of `::` never quote. Quotes that would join lines that are each a whole row
        are text too.
        """
        delimiter, count = self._layout.delimiter.encode(), len(self._layout.names) - 1
        rows, start = [], 0
        while start < len(text):
            if not (row := self._one_line_row.match(text, start)):
                if self.needs_escape(text, start):
                    break
                row = self._full_row.match(text, start)
                if row and all(line.count(delimiter) == count for line in row[0].splitlines()):
                    row = None
                elif not (row or is_last) and self.is_unfinished(text, start):
                    break
            line = row or _LINE.match(text, start)
            assert line is not None
            rows.append(row[0] if row else _quoted(line[1], delimiter))
            start = line.end()
        return b"".join(rows), text[start:]


def _quoted(line: bytes, delimiter: bytes) -> bytes:
    return b'"%b"\n' % line.replace(b'"', b'""').replace(delimiter, b'"%b"' % delimiter)


def _replace(text: bytes, pattern: bytes, replacement: bytes) -> bytes:
    """Arrow's regular expressions are several times faster than Python's on a whole block."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])
    return pc.replace_substring_regex(array, pattern, replacement)[0].as_py()
