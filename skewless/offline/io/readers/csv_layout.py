"""Finds a CSV file's delimiter and header, below any title."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from skewless.pipelines.intake import loose_name

_DELIMITERS = ",\t;|"
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 60


@dataclass(frozen=True)
class CsvLayout:
    """How a file's rows are written, and how many lines and bytes lie above the first of them.

    A `padded` file has a space after each delimiter.
    """

    delimiter: str
    names: tuple[str, ...]
    padded: bool
    lines_above: int
    bytes_above: int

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


def find_layout(text: bytes, delimiter: str | None, wanted: Collection[str]) -> CsvLayout | None:
    """Takes as the header the first row with the most `wanted` names, else the first as wide as most rows.

    Returns None if the text is blank.
    """
    indent = len(text) - len(text.lstrip())
    blank = text[:indent].rstrip(b" \t")
    head = text[len(blank) : text.find(b"\n", indent + _HEAD_BYTES) + 1 or None].decode()
    lines = list(islice(io.StringIO(head, newline=""), _HEAD_LINES))
    loose = set(map(loose_name, wanted))
    scored = [found for choice in delimiter or _DELIMITERS for found in _headers(lines, choice, loose)]
    if not scored:
        return None
    _, chosen, (cells, last_line, _) = max(scored, key=lambda found: found[0])
    names = tuple(cell.strip() or f"column_{number}" for number, cell in enumerate(cells, 1))
    padded = lines[last_line - 1].count(f"{chosen} ") >= len(cells) - 1 > 0
    above = blank + "".join(lines[:last_line]).encode()
    return CsvLayout(chosen, names, padded, len(above.splitlines()), len(above))


def _headers(
    lines: list[str], delimiter: str, wanted: set[str]
) -> Iterator[tuple[tuple[int, ...], str, _HeadRow]]:
    """Yields each row that could be the header, after its score and the delimiter."""
    rows = [row for row in _rows(lines, delimiter) if "".join(row.cells).strip()]
    if not rows:
        return
    widths = Counter(len(row.cells) for row in [row for row in rows if row.is_parsed] or rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    for row in rows:
        cells = row.cells
        known = len(wanted & set(map(loose_name, cells)))
        # A spreadsheet pads its title with empty cells to the width of the table.
        is_full = len(cells) == usual > 1 and sum(bool(cell.strip()) for cell in cells) * 2 > usual
        if row is rows[0] and len(cells) == usual == 2 and not cells[0]:
            is_full = True  # The unnamed index that pandas writes, beside one column.
        yield (known, is_full, is_full * widths[usual], -row.last_line, len(cells)), delimiter, row


def _rows(lines: list[str], delimiter: str) -> Iterator[_HeadRow]:
    """Parses each row by itself, so that a stray quote in a title cannot swallow the header."""
    end = 0
    while end < len(lines):
        reader = csv.reader(lines[end:], delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
        try:
            row = _HeadRow(next(reader), end + reader.line_num, True)
        except csv.Error:
            row = _HeadRow([cell.strip().strip('"') for cell in lines[end].split(delimiter)], end + 1, False)
        end = row.last_line
        yield row
