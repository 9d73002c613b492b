"""CSV and TSV. Every cell is read as text, so that only its declared type decides what it means.

Arrow reads a regular file. Python's `csv` reads one with ragged rows or stray quotes, and finds line numbers.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from skewless.errors import InputError
from skewless.offline.files.csv_layout import Layout, find_layout
from skewless.offline.files.encoding import ENCODING_ADVICE, utf8_blocks
from skewless.offline.files.listing import DataFile
from skewless.pipelines.intake.batch import Batch, loose_name
from skewless.pipelines.intake.faults import BadRow
from skewless.pipelines.intake.numbers import LIKELY_COMMA, shows_decimal_commas
from skewless.pipelines.intake.raw import flags, plain, take, text_array
from skewless.pipelines.kernel import Bytes, Ints

_DECIMAL_SAMPLE_ROWS = 1_000
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")


def read_delimited(
    file: DataFile, encoding: str | None, delimiter: str | None, wanted: Collection[str], *, only_wanted: bool
) -> Batch:
    # The default refuses a cell over 128 KiB, and there is no limit per reader.
    csv.field_size_limit(2**31 - 1)
    data = _checked_text(file, encoding)
    layout = find_layout(data, delimiter, wanted)
    if layout is None:
        return Batch(0, [], {}, file.label)
    loose = set(map(loose_name, wanted))
    places = [i for i, name in enumerate(layout.names) if not only_wanted or loose_name(name) in loose]
    body = _body(data, layout)
    table = _read_regular(body, layout, places or [0])
    if table is None:
        return _with_decimal(_read_irregular(body, layout, places, file.label))

    @cache
    def lines() -> list[int]:
        again = _body(_checked_text(file, encoding), layout)
        return [line for line, _ in _records(again, layout, file.label)]

    columns = {layout.names[place]: table[str(place)] for place in places}
    locate = _locator(file.label, lines)
    return _with_decimal(Batch(table.num_rows, layout.names, columns, file.label, locate))


def _with_decimal(batch: Batch) -> Batch:
    """Decimal commas in one column tell how to read `1,500` and `1.500` in another."""
    heads = (plain(batch.as_given(name)[:_DECIMAL_SAMPLE_ROWS]) for name in batch.columns)
    return replace(batch, decimal=LIKELY_COMMA) if any(map(shows_decimal_commas, heads)) else batch


def _checked_text(file: DataFile, encoding: str | None) -> bytes:
    data = b"".join(utf8_blocks(file, encoding))
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file.label}:{line}: the text is not UTF-8; {ENCODING_ADVICE}") from None
    return data


def _body(data: bytes, layout: Layout) -> memoryview:
    start = 0
    for _, line in zip(range(layout.lines_above), _LINE.finditer(data), strict=False):
        start = line.end()
    return memoryview(data)[start:]


def _read_regular(body: memoryview, layout: Layout, places: list[int]) -> pa.Table | None:
    """None if Arrow cannot read the rows, or might read them otherwise than they were meant."""
    text = np.frombuffer(body, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    if layout.padded or not layout.delimiter.isascii() or not _enclose_cells(text, quotes, layout.delimiter):
        return None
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


def _read_irregular(body: memoryview, layout: Layout, places: list[int], label: str) -> Batch:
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
    return Batch(len(rows), layout.names, columns, label, _locator(label, lambda: lines), unreadable)


def _records(body: memoryview, layout: Layout, label: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line of the file on which it starts."""
    text = np.frombuffer(body, np.uint8)
    # Many writers of tabs never quote, so that a quote is a character like any other.
    is_unquoted = layout.delimiter == "\t" and not _enclose_cells(
        text, np.flatnonzero(text == ord('"')), "\t"
    )
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(body), "utf-8", newline=""),
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        skipinitialspace=layout.padded,
        strict=True,
    )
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


def _locator(label: str, lines: Callable[[], list[int]]) -> Callable[[int], str]:
    return lambda row: f"{label}:{lines()[row]}"
