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
from skewless.offline.io.readers.csv_layout import CsvLayout

_LINE_END = rb"(?:\r\n|\r|\n)"
_LINE = re.compile(rb"([^\r\n]*)" + _LINE_END)


class WholeRows(NamedTuple):
    """Rows in standard CSV. If `is_one_line_each`, no cell holds a line break."""

    text: bytes
    is_one_line_each: bool


class UnclosedQuote(InputError):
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
        if rest and (following is None or not grammar.is_unfinished(rest)):
            raise UnclosedQuote(
                "a quoted cell in this row does not end at a delimiter, so the rows below cannot be told "
                'apart; close the quote, and write a quote inside as ""'
            )


class _RowGrammar:
    """Regular expressions for the rows of one file."""

    def __init__(self, layout: CsvLayout) -> None:
        self._layout = layout
        delimiter = rb"\x%02x" % ord(layout.delimiter)
        padding, space = (b" *", b" ") if layout.padded else (b"", b"")
        unquoted = rb'[^"%b%b\r\n][^%b\r\n]*' % (space, delimiter, delimiter)  # It may hold a later quote.
        value = rb'(?:(?:"[^"]*")+|%b|)' % unquoted
        cell = b"(?:%b%b%b)" % (padding, value, delimiter)
        last_cell = padding + value + _LINE_END
        row = cell + b"*" + last_cell
        one_line_row = row.replace(b'[^"]', rb'[^"\r\n]')

        self._leading_rows = b"^(?:%b)*" % row
        self._leading_one_line_rows = b"^(?:%b)*" % one_line_row
        self._padded_cell = b" *(%b(?:%b|%b))" % (value, delimiter, _LINE_END)
        self._one_line_row = re.compile(one_line_row)
        self._full_row = re.compile(b"%b{%d}%b" % (cell, len(layout.names) - 1, last_cell))
        self._unfinished_row = re.compile(cell + b"*" + padding + b'(?:"[^"]*")*"[^"]*')

    def split(self, text: bytes, *, is_last: bool) -> tuple[WholeRows, bytes]:
        """Returns the rows that are ready for Arrow, and the text from the first row that is not."""
        others = _replace(text, self._leading_one_line_rows, b"") if b'"' in text else b""
        if self._layout.delimiter == "\t":
            repaired, rest = self._repair_tab_rows(others, is_last)
            rows = text[: len(text) - len(others)] + repaired
        else:
            rest = others and _replace(others, self._leading_rows, b"")
            rows = text[: len(text) - len(rest)]
        if self._layout.padded:
            rows = _replace(rows, self._padded_cell, rb"\1")
        return WholeRows(rows, not others), rest

    def is_unfinished(self, text: bytes, start: int = 0) -> bool:
        """Whether the text ends inside a quoted cell of its first row, which more text may close."""
        return bool(self._unfinished_row.fullmatch(text, start))

    def _repair_tab_rows(self, text: bytes, is_last: bool) -> tuple[bytes, bytes]:
        """Many writers of tabs never quote, so a row whose quotes do not enclose cells keeps them as text.

        So does a row whose quotes would join lines that are each a whole row.
        """
        rows, start, tabs = [], 0, len(self._layout.names) - 1
        while start < len(text):
            if not (row := self._one_line_row.match(text, start)):
                row = self._full_row.match(text, start)
                if row and all(line.count(b"\t") == tabs for line in row[0].splitlines()):
                    row = None
                elif not (row or is_last) and self.is_unfinished(text, start):
                    break
            line = row or _LINE.match(text, start)
            assert line is not None
            rows.append(row[0] if row else b'"%b"\n' % line[1].replace(b'"', b'""').replace(b"\t", b'"\t"'))
            start = line.end()
        return b"".join(rows), text[start:]


def _replace(text: bytes, pattern: bytes, replacement: bytes) -> bytes:
    """Arrow's regular expressions are several times faster than Python's on a whole block."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])
    return pc.replace_substring_regex(array, pattern, replacement)[0].as_py()
