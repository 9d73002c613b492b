"""CSV and TSV. Every cell is read as text, so that only its declared type decides what it means.

Arrow reads a regular file. Python's `csv` reads one with ragged rows or stray quotes, and finds line numbers.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from skewless.errors import InputError
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.csv_layout import CsvLayout, find_layout
from skewless.offline.io.readers.text_files import ENCODING_ADVICE, utf8_blocks
from skewless.pipelines.intake import RawBatch, loose_name
from skewless.pipelines.intake.values import BadRow, flags, take, text_array
from skewless.pipelines.jit import Bytes, Ints

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")


def read_delimited(
    file: DataFile, encoding: str | None, delimiter: str | None, wanted: Collection[str], *, only_wanted: bool
) -> Iterator[RawBatch]:
    # The default refuses a cell over 128 KiB, and there is no limit per reader.
    csv.field_size_limit(2**31 - 1)
    bodies = partial(_bodies, file, encoding, delimiter, wanted)
    loose, batch = set(map(loose_name, wanted)), None
    for number, (body, layout) in enumerate(bodies()):
        places = [i for i, name in enumerate(layout.names) if not only_wanted or loose_name(name) in loose]
        if (table := _read_regular(body, layout, places or [0])) is None:
            batch = _read_irregular(body, layout, places, file.label)
        else:
            columns = {layout.names[place]: table[str(place)] for place in places}
            lines = cache(partial(_lines_of, bodies, number, file.label))
            batch = RawBatch(table.num_rows, layout.names, columns, file.label, _locator(file.label, lines))
        yield batch
    if batch is None:
        yield RawBatch(0, [], {}, file.label)


def _lines_of(
    bodies: Callable[[], Iterator[tuple[memoryview, CsvLayout]]], number: int, label: str
) -> list[int]:
    body, layout = next(islice(bodies(), number, None))
    return [line for line, _ in _records(body, layout, label)]


def _bodies(
    file: DataFile, encoding: str | None, delimiter: str | None, wanted: Collection[str]
) -> Iterator[tuple[memoryview, CsvLayout]]:
    """The file's rows in large pieces, each with a layout that counts the lines above it."""
    data, layout, lines_before = b"", None, 0
    for block, following in pairwise(chain(utf8_blocks(file, encoding), [None])):
        data += block or b""
        layout = layout or find_layout(data, delimiter, wanted)
        end = len(data) if following is None or layout is None else _end_of_rows(data, layout.delimiter)
        piece, data = data[:end], data[end:]
        _refuse_other_encodings(piece, file.label, lines_before)
        if layout is not None and piece:
            is_first = not lines_before
            yield (_body(piece, layout), layout) if is_first else (memoryview(piece), layout)
            if following is not None:
                lines_before += piece.count(b"\n") + piece.count(b"\r") - piece.count(b"\r\n")
                layout = replace(layout, lines_above=lines_before)


def _end_of_rows(data: bytes, delimiter: str) -> int:
    """Just past the last line break that is surely outside quotes. Stray quotes leave none that is."""
    text = np.frombuffer(data, np.uint8)
    quotes, breaks = np.flatnonzero(text == ord('"')), np.flatnonzero(text == ord("\n"))
    outside = breaks[quotes.searchsorted(breaks) % 2 == 0]
    end = int(outside[-1]) + 1 if len(outside) else 0
    return end if _enclose_cells(text[:end], quotes[quotes < end], delimiter) else 0


def _refuse_other_encodings(data: bytes, label: str, lines_before: int) -> None:
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = lines_before + data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{label}:{line}: the text is not UTF-8; {ENCODING_ADVICE}") from None


def _body(data: bytes, layout: CsvLayout) -> memoryview:
    start = 0
    for _, line in zip(range(layout.lines_above), _LINE.finditer(data), strict=False):
        start = line.end()
    return memoryview(data)[start:]


def _read_regular(body: memoryview, layout: CsvLayout, places: list[int]) -> pa.Table | None:
    """None if Arrow cannot read the rows, or might read them otherwise than they were meant."""
    text = np.frombuffer(body, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    if layout.padded or not layout.delimiter.isascii() or not _enclose_cells(text, quotes, layout.delimiter):
        return None
    if layout.delimiter == "\t" and len(quotes) and _has_quoted_line_break(text, quotes):
        return None  # Those may be two stray quotes, with whole rows between them.
    names = list(map(str, places))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            arrow_csv.ReadOptions(column_names=list(map(str, range(len(layout.names)))), block_size=8 << 20),
            arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=bool(len(quotes))),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return None if _may_have_empty_rows(table) else table


def _enclose_cells(text: Bytes, quotes: Ints, delimiter: str) -> bool:
    """Whether each quote opens a cell, closes one or is doubled. Else Arrow could swallow rows in silence."""
    before, after = quotes[::2] - 1, quotes[1::2] + 1
    neighbours = text[np.concatenate([before[before >= 0], after[after < len(text)]])]
    return len(quotes) % 2 == 0 and bool(np.isin(neighbours, list(f'{delimiter}"\r\n'.encode())).all())


def _has_quoted_line_break(text: Bytes, quotes: Ints) -> bool:
    return bool((quotes.searchsorted(np.flatnonzero(text == ord("\n"))) % 2).any())


def _may_have_empty_rows(table: pa.Table) -> bool:
    """Whether some row has nothing but spaces in all the columns that were read."""
    for batch in table.to_batches():
        suspects = np.arange(batch.num_rows)
        for cells in batch.columns:
            if len(suspects):
                some = cells if len(suspects) == len(cells) else take(cells, suspects)
                suspects = suspects[~flags(pc.invert(pc.utf8_is_space(some)))]
        if len(suspects):
            return True
    return False


def _read_irregular(body: memoryview, layout: CsvLayout, places: list[int], label: str) -> RawBatch:
    width = len(layout.names)
    named = max((i + 1 for i, name in enumerate(layout.names) if name != f"column_{i + 1}"), default=width)
    lines, rows, unreadable = [], [], []
    for line, cells in _records(body, layout, label):
        if len(cells) < named or "".join(cells[width:]).strip():
            cause = f"the header has {width} cells, but this row has {len(cells)}"
            if len(cells) > width:
                cause += f"; a cell that holds {layout.delimiter!r} needs quotes"
            unreadable.append(BadRow(f"{label}:{line}", None, cause, layout.delimiter.join(cells)))
        else:
            lines.append(line)
            rows.append([cells[place] or None if place < len(cells) else None for place in places])
    columns = {layout.names[place]: text_array([row[i] for row in rows]) for i, place in enumerate(places)}
    return RawBatch(len(rows), layout.names, columns, label, _locator(label, lambda: lines), unreadable)


def _records(body: memoryview, layout: CsvLayout, label: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line of the file on which it starts."""
    lines = io.TextIOWrapper(io.BytesIO(body), "utf-8", newline="")
    if layout.delimiter == "\t":
        yield from _tab_records(list(lines), layout)
        return
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.padded, strict=True)
    line = layout.lines_above + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = layout.lines_above + reader.line_num + 1
    except csv.Error:
        cause = (
            "a quoted cell in this row does not end at a delimiter, so the rows below cannot be told apart"
        )
        raise InputError(
            f'{label}:{line}: {cause}; close the quote, and write a quote inside as ""'
        ) from None


def _tab_records(lines: list[str], layout: CsvLayout) -> Iterator[tuple[int, list[str]]]:
    """Many writers of tabs never quote, so each row is read with quoting only if its own quotes allow it.

    Quotes that would join lines are text too, if each of those lines is a whole row.
    """
    start, width = 0, len(layout.names)
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter="\t", skipinitialspace=layout.padded, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = []
        joined = lines[start : start + reader.line_num]
        if len(joined) > 1 and (len(cells) != width or all(one.count("\t") == width - 1 for one in joined)):
            cells = []
        if not cells:
            cells, joined = joined[0].rstrip("\r\n").split("\t"), joined[:1]
        if "".join(cells).strip():
            yield layout.lines_above + start + 1, cells
        start += len(joined)


def _locator(label: str, lines: Callable[[], list[int]]) -> Callable[[int], str]:
    return lambda row: f"{label}:{lines()[row]}"
