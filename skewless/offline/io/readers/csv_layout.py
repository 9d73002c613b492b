"""Finds a CSV file's delimiter and its columns: in a header below any title, or else by their position."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.pipelines.intake import loose_name
from skewless.pipelines.intake.values import brief

STAND_IN = "\x1f"
"""Takes the place of a delimiter of several bytes, since Arrow parts cells at one byte only."""

_DELIMITERS = (",", "\t", ";", "|", "::", "\x01")
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 60
_TIME = re.compile(r"\d{9,}(\.\d*)?|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?")


@dataclass(frozen=True)
class CsvLayout:
    """How a file's rows are written, and how many lines and bytes lie above the first of them.

    A `padded` file has a space after each delimiter. `named_by` says, for messages, what gave the `names`.
    """

    written_delimiter: str
    escape: str | None
    names: tuple[str, ...]
    named_by: str
    padded: bool
    lines_above: int
    bytes_above: int

    @cached_property
    def delimiter(self) -> str:
        """The one byte at which cells are parted."""
        return _one_byte(self.written_delimiter)

    @cached_property
    def named_width(self) -> int:
        """The number of cells up to the last one that the header names. A row may leave out the rest."""
        named = (number for number, name in enumerate(self.names, 1) if name != f"column_{number}")
        return max(named, default=len(self.names))


class _HeadRow(NamedTuple):
    """A row near the top of the file. One that could not be parsed was only cut at its delimiters."""

    cells: list[str]
    last_line: int
    is_parsed: bool


class _FirstRows(NamedTuple):
    """The first rows that are not blank, as one delimiter parts them."""

    delimiter: str
    rows: list[_HeadRow]

    def usual_width(self) -> tuple[int, int]:
        """Returns the commonest number of cells, and how many rows have it."""
        widths = Counter(len(row.cells) for row in [row for row in self.rows if row.is_parsed] or self.rows)
        return max(widths.items(), key=lambda item: item[::-1])


def find_layout(text: bytes, location: Location, wanted: Collection[str], label: str) -> CsvLayout | None:
    """Works out the layout from the start of the file. Returns None if the text is blank.

    Raises InputError if the delimiter is in doubt, or if a row of data would be taken for the header.
    """
    indent = len(text) - len(text.lstrip())
    blank = text[: max(text.rfind(b"\n", 0, indent), text.rfind(b"\r", 0, indent)) + 1]
    start = text[len(blank) : text.find(b"\n", indent + _HEAD_BYTES) + 1 or None].decode()
    lines = list(islice(io.StringIO(start, newline=""), _HEAD_LINES))
    declared = location.delimiter or ("\t" if location.format == "tsv" else None)
    choices = [declared] if declared else _DELIMITERS
    heads = [_FirstRows(one, rows) for one in choices if (rows := list(_rows(lines, one, location.escape)))]
    if not heads:
        return None
    if location.header or (location.header is None and not location.names):
        head, first = _header(heads, set(map(loose_name, wanted)))
        if location.header is None:
            _refuse_data_as_header(head, first, wanted, label)
        names = tuple(cell.strip() or f"column_{number}" for number, cell in enumerate(first.cells, 1))
        named_by, skipped, shown = "the header", first.last_line, [first]
    else:
        head = _even_parting(heads, len(location.names), label)
        names = tuple(f"column_{number + 1}" for number in range(head.usual_width()[0]))
        named_by, skipped, shown = "the usual row", 0, head.rows
        if list(map(loose_name, head.rows[0].cells)) == list(map(loose_name, location.names)):
            skipped = head.rows[0].last_line
    if location.names:
        if not any(_fits(row, len(location.names)) for row in shown):
            raise InputError(
                f"{label}: `names` lists {len(location.names)} columns, but {named_by} has {len(names)} "
                f"cells parted by {head.delimiter!r}; name every column, or set the `delimiter`"
            )
        names, named_by = location.names, "`names`"
    spaced = f"{head.delimiter} "
    padded = all(lines[row.last_line - 1].count(spaced) >= len(row.cells) - 1 > 0 for row in shown)
    above = blank + "".join(lines[:skipped]).encode()
    return CsvLayout(
        head.delimiter, location.escape, names, named_by, padded, len(above.splitlines()), len(above)
    )


def _header(heads: list[_FirstRows], wanted: set[str]) -> tuple[_FirstRows, _HeadRow]:
    """Takes the first row with the most `wanted` names, else the first that is as wide as most rows."""

    def scored(head: _FirstRows) -> Iterator[tuple[tuple[int, ...], _FirstRows, _HeadRow]]:
        usual, count = head.usual_width()
        for row in head.rows:
            cells = row.cells
            known = len(wanted & set(map(loose_name, cells)))
            # A spreadsheet pads its title with empty cells to the width of the table.
            is_full = len(cells) == usual > 1 and sum(bool(cell.strip()) for cell in cells) * 2 > usual
            if row is head.rows[0] and len(cells) == usual == 2 and not cells[0]:
                is_full = True  # The unnamed index that pandas writes, beside one column.
            yield (known, is_full, is_full * count, -row.last_line, len(cells)), head, row

    return max((found for head in heads for found in scored(head)), key=lambda found: found[0])[1:]


def _refuse_data_as_header(head: _FirstRows, header: _HeadRow, wanted: Collection[str], label: str) -> None:
    """Raises if the header has a number or a time wherever the rows below it do.

    Columns may really be named by numbers, as in `item,0,1,2`, so those that count up are let through. So is
    a header with a word that the source asks for, unless it also holds a time.
    """
    cells = [cell.strip() for cell in header.cells]
    below = [row.cells for row in head.rows if row.last_line > header.last_line]
    below = [row for row in below if len(row) == len(cells)]
    kinds = [{_kind(cell.strip()) for cell in column if cell.strip()} for column in zip(*below, strict=True)]
    kinds = kinds or [{_kind(cell)} for cell in cells]
    typed = [
        (cell, kind) for cell, kind in zip(cells, kinds, strict=True) if cell and kind and "text" not in kind
    ]
    if not typed or any(_kind(cell) not in kind for cell, kind in typed):
        return
    has_time = bool(below) and any(_kind(cell) == "time" for cell, _ in typed)
    words = {loose_name(cell) for cell in cells if _kind(cell) == "text"}
    is_asked_for = not words.isdisjoint(map(loose_name, wanted))
    if has_time or not (is_asked_for or _count_up([cell for cell, _ in typed])):
        raise InputError(
            f"{label} seems to have no header, since {brief(head.delimiter.join(cells))} looks like a row of "
            "data; set `header: false` to read the columns as column_1, column_2 and so on, or list their "
            "`names`. If that row is the header, set `header: true`"
        )


def _kind(cell: str) -> str:
    return "time" if _TIME.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _count_up(cells: Sequence[str]) -> bool:
    """Whether the cells are such as 0, 1, 2, or are a lone 0, as pandas names columns that have no name."""
    first = int(cells[0]) if len(cells) > 1 and cells[0].isdecimal() and len(cells[0]) < 9 else 0
    return list(cells) == [str(first + step) for step in range(len(cells))]


def _even_parting(heads: list[_FirstRows], names: int, label: str) -> _FirstRows:
    """Picks the delimiter of a file with no header: the one that gives the most rows the same width."""

    def score(head: _FirstRows) -> tuple[bool, int, bool]:
        width = head.usual_width()[0]
        even = sum(len(row.cells) == width for row in head.rows) / len(head.rows)
        # Cells often hold a comma or a bar, and hardly ever a tab.
        return (
            width == names,
            round(even * 100) if width > 1 and even > 0.5 else 0,
            head.delimiter in "\t\x01",
        )

    best = max(map(score, heads))
    rivals = [head for head in heads if score(head) == best]
    if not best[1]:
        return heads[0]
    if len(rivals) > 1:
        choices = " or by ".join(repr(head.delimiter) for head in rivals)
        raise InputError(
            f"{label} has no header, and its cells may be parted by {choices}; set the `delimiter`"
        )
    return rivals[0]


def _fits(row: _HeadRow, width: int) -> bool:
    """Whether the row has this many cells, not counting empty ones at its end."""
    return len(row.cells) >= width and not "".join(row.cells[width:]).strip()


def _one_byte(delimiter: str) -> str:
    return delimiter if len(delimiter.encode()) == 1 else STAND_IN


def _rows(lines: list[str], delimiter: str, escape: str | None) -> Iterator[_HeadRow]:
    """Parses each row by itself, so that a stray quote in a title cannot swallow the header."""
    byte, end = _one_byte(delimiter), 0
    lines = [line.replace(delimiter, byte) for line in lines]
    if escape == "\\":
        lines = [line.replace("\\\\", "\\ ").replace('\\"', '""') for line in lines]
    while end < len(lines):
        reader = csv.reader(lines[end:], delimiter=byte, skipinitialspace=byte != " ", strict=True)
        try:
            row = _HeadRow(next(reader), end + reader.line_num, True)
        except csv.Error:
            row = _HeadRow([cell.strip().strip('"') for cell in lines[end].split(byte)], end + 1, False)
        end = row.last_line
        if "".join(row.cells).strip():
            yield row
