"""Finds a CSV file's delimiter and header, below any title."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from skewless.pipelines.intake import loose_name

_DELIMITERS = ",\t;|"
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 60


@dataclass(frozen=True)
class CsvLayout:
    """`lines_above` counts the lines before the first row.

    A `padded` header has a space after each delimiter.
    """

    delimiter: str
    names: tuple[str, ...]
    lines_above: int
    padded: bool


def find_layout(data: bytes, delimiter: str | None, wanted: Collection[str]) -> CsvLayout | None:
    """The header is the first line with the most `wanted` names, else the first that is as wide as the rows.

    None if the file holds no text.
    """
    head = data[: max(_HEAD_BYTES, data.find(b"\n") + 1)].decode(errors="ignore")
    leading = head[: len(head) - len(head.lstrip("\r\n"))]
    lines = list(islice(io.StringIO(head, newline=""), len(leading) + _HEAD_LINES))
    loose = set(map(loose_name, wanted))
    scored = [found for choice in delimiter or _DELIMITERS for found in _headers(lines, choice, loose)]
    if not scored:
        return None
    _, chosen, cells, lines_above = max(scored, key=lambda found: found[0])
    names = tuple(cell.strip().lstrip("\ufeff") or f"column_{place + 1}" for place, cell in enumerate(cells))
    padded = lines[lines_above - 1].count(f"{chosen} ") >= len(cells) - 1 > 0
    return CsvLayout(chosen, names, lines_above, padded)


def _headers(
    lines: list[str], delimiter: str, wanted: set[str]
) -> Iterator[tuple[tuple[int, ...], str, list[str], int]]:
    """Each line that could be the header: how well it fits, the delimiter, its cells and where it ends."""
    records = [(cells, end) for cells, end in _records(lines, delimiter) if "".join(cells).strip()]
    if not records:
        return
    widths = Counter(len(cells) for cells, _ in records)
    usual = max(widths, key=lambda width: (widths[width], width))
    for place, (cells, end) in enumerate(records):
        known = len(wanted & set(map(loose_name, cells)))
        # A spreadsheet pads its title with empty cells to the width of the table.
        is_full = len(cells) == usual > 1 and sum(bool(cell.strip()) for cell in cells) * 2 > usual
        if not place and len(cells) == usual == 2 and not cells[0]:
            is_full = True  # The unnamed index that pandas writes, beside one column.
        yield (known, is_full, is_full * widths[usual], -end, len(cells)), delimiter, cells, end


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Cells, and the line on which they end. A stray quote in a title must not swallow the header."""
    end = 0
    while end < len(lines):
        reader = csv.reader(lines[end:], delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = [cell.strip().strip('"') for cell in lines[end].split(delimiter)], 1
        end += length
        yield cells, end
