"""Reads CSV and TSV with Arrow. Every cell is read as text, so only its declared type decides what it means.

`csv_layout` finds the columns, `csv_quotes` cuts the text into whole rows, and Arrow parses those.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from skewless.errors import InputError
from skewless.files import undecodable_line
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers.buffers import owned_by_arrow
from skewless.offline.io.readers.csv_layout import STAND_IN, CsvLayout, find_layout
from skewless.offline.io.readers.csv_quotes import BadQuotes, RowEnds, WholeRows, whole_rows
from skewless.offline.io.readers.options import ReadOptions
from skewless.offline.io.readers.text_files import LineRun, line_blocks, not_text
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.intake import RawBatch
from skewless.pipelines.intake.values import BadRow, flags, take, text_array
from skewless.pipelines.jit import Bools, Ints

_CR, _LF = b"\r\n"
_BLANK_CELL = re.compile(r'\s*|"\s*"')


def read_delimited(file: DataFile, options: ReadOptions) -> Iterator[RawBatch]:
    """Yields at least one batch, so that a file with no rows still shows its columns."""
    location = options.location
    blocks, head, line = _decoded_blocks(file, location.encoding), b"", 1
    for head in blocks:
        if layout := find_layout(head, location, options.roots, file.label):
            break
        line += len(head.splitlines())
    else:
        yield RawBatch(0, [], {}, file.label)
        return
    line += layout.lines_above
    blocks = chain([head[layout.bytes_above :]], blocks)
    if run := options.lines:
        blocks = _decoded_blocks(file, location.encoding, run)
        if run.start:
            line = run.first_line
        else:
            blocks = chain([next(blocks)[layout.bytes_above :]], blocks)
    if layout.delimiter != layout.written_delimiter:
        blocks = (_with_stand_in(block, layout.written_delimiter, file.label) for block in blocks)
    try:
        for rows in whole_rows(blocks, layout):
            batch, line = _batch(rows, layout, options, file.label, line)
            yield batch
    except BadQuotes as error:
        raise InputError(f"{file.label}:{line}: {error}") from None


def row_end_finder(file: DataFile, options: ReadOptions) -> Callable[[bytes], bool] | None:
    """Returns a function that takes the file's blocks of lines in turn, and says if each ends a row."""
    head = next(_decoded_blocks(file, options.location.encoding))
    if (layout := find_layout(head, options.location, options.roots, file.label)) is None:
        return None
    ends, above = RowEnds(layout), [head[: layout.bytes_above]]

    def ends_row(block: bytes) -> bool:
        if above:
            block = block.removeprefix(codecs.BOM_UTF8).removeprefix(above.pop())
        return ends.ends_row(block.replace(layout.written_delimiter.encode(), layout.delimiter.encode()))

    return ends_row


def _decoded_blocks(file: DataFile, encoding: str | None, run: LineRun | None = None) -> Iterator[bytes]:
    """Yields blocks that end with a line break. Raises InputError for bytes that are not text."""
    for number, block in enumerate(line_blocks(file, encoding, run)):
        if line := undecodable_line(block):
            line += sum(earlier.count(b"\n") for earlier in islice(line_blocks(file, encoding, run), number))
            line += run.first_line - 1 if run else 0
            raise InputError(f"{file.label}:{line}: the text {not_text(encoding)}")
        yield block if block.endswith((b"\n", b"\r")) else block + b"\n"


def _with_stand_in(block: bytes, delimiter: str, label: str) -> bytes:
    if STAND_IN.encode() in block:
        raise InputError(
            f"{label} holds the control character {STAND_IN!r}, so {delimiter!r} cannot part its cells"
        )
    return block.replace(delimiter.encode(), STAND_IN.encode())


def _batch(
    rows: WholeRows, layout: CsvLayout, options: ReadOptions, label: str, first_line: int
) -> tuple[RawBatch, int]:
    """Parses the rows. Returns them, and the number of the line after them."""
    wanted = options.columns(list(layout.names))
    places = {name: str(place) for place, name in enumerate(layout.names) if wanted is None or name in wanted}
    # It takes all of a row's cells to tell how many lines it has, or that it is blank.
    table, ragged = _parse(rows.text, layout, list(places.values()) if rows.is_one_line_each else ())
    if (is_blank := _is_blank(table)).any() and table.num_columns < len(layout.names):
        is_blank = _is_blank(_parse(rows.text, layout)[0])

    is_ragged = np.zeros(len(table) + len(ragged), np.bool_)
    is_ragged[[row.number - 1 for row in ragged]] = True
    heights = np.ones(len(is_ragged), np.int64)
    if not rows.is_one_line_each:
        heights[~is_ragged] += sum(map(_line_breaks, table.columns))
        heights[is_ragged] += _line_breaks(text_array([row.text for row in ragged]))
    starts = first_line + heights.cumsum() - heights

    fitted, unreadable = {}, []
    for line, row in zip(starts[is_ragged].tolist(), ragged, strict=True):
        if (fit := _fit_to_header(row, layout)) is None:
            text = row.text.replace(layout.delimiter, layout.written_delimiter)
            unreadable.append(BadRow(f"{label}:{line}", None, _why_ragged(row, layout), text))
        else:
            fitted[line] = f"{fit}\n"
    lines = np.append(starts[~is_ragged], np.array(list(fitted), np.int64))
    if fitted:
        more = _parse("".join(fitted.values()).encode(), layout)[0]
        is_blank = np.append(is_blank, _is_blank(more))
        table = pa.concat_tables([table, more.select(table.column_names)])

    cells = {name: table[place] for name, place in places.items()}
    if layout.delimiter != layout.written_delimiter and b'"' in rows.text:
        restore = partial(pc.replace_substring, pattern=STAND_IN, replacement=layout.written_delimiter)
        cells = {name: restore(column) for name, column in cells.items()}
    if fitted or is_blank.any():
        kept = np.flatnonzero(~is_blank)
        kept = kept[np.argsort(lines[kept], kind="stable")]
        cells, lines = {name: take(column, kept) for name, column in cells.items()}, lines[kept]
    locate = partial(_locate, label, _compact(lines))
    return RawBatch(len(lines), layout.names, cells, label, locate, unreadable), first_line + int(
        heights.sum()
    )


def _parse(
    text: bytes, layout: CsvLayout, places: Sequence[str] = ()
) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """Returns the rows that are as wide as the header, empty lines included, and the other rows.

    A column is named by its place, as a header may have a name twice. With no `places`, all are read.
    """
    names = list(map(str, range(len(layout.names))))
    if not text:
        return pa.Table.from_arrays([pa.nulls(0, pa.string())] * len(names), names), []
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        owned_by_arrow(text),
        # Arrow numbers the ragged rows only if it reads on one thread.
        arrow_csv.ReadOptions(
            column_names=names, use_threads=False, block_size=min(len(text) + 1, 2**31 - 1)
        ),
        arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            escape_char=layout.escape == "\\" and "\\",
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=places,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table, ragged


def _fit_to_header(row: arrow_csv.InvalidRow, layout: CsvLayout) -> str | None:
    """Pads or cuts a row to the header's width. Returns None if it lacks a named cell or has extra values."""
    delimiter, missing = layout.delimiter, row.expected_columns - row.actual_columns
    if missing < 0:
        text, *surplus = row.text.rsplit(delimiter, -missing)
        return text if all(map(_BLANK_CELL.fullmatch, surplus)) else None
    is_blank = all(map(_BLANK_CELL.fullmatch, row.text.split(delimiter)))
    return row.text + delimiter * missing if is_blank or row.actual_columns >= layout.named_width else None


def _why_ragged(row: arrow_csv.InvalidRow, layout: CsvLayout) -> str:
    cause = f"{layout.named_by} has {row.expected_columns} cells, but this row has {row.actual_columns}"
    if row.actual_columns > row.expected_columns:
        cause += f"; a cell that holds {layout.written_delimiter!r} needs quotes"
    return cause


def _line_breaks(cells: pa.Array | pa.ChunkedArray) -> Ints:
    """Counts the line breaks inside each cell."""
    column = from_arrow(cells)
    controls = np.flatnonzero(column.values <= _CR)
    found, following = column.values[controls], column.values.take(controls + 1, mode="clip")
    ends = controls[(found == _LF) | ((found == _CR) & (following != _LF))]
    return np.bincount(column.offsets.searchsorted(ends, "right") - 1, minlength=len(column))


def _is_blank(table: pa.Table) -> Bools:
    """Finds the rows that hold nothing but spaces."""
    is_blank = np.ones(len(table), np.bool_)
    for cells in table.columns:
        if len(rows := np.flatnonzero(is_blank)):
            some = cells if len(rows) == len(cells) else take(cells, rows)
            is_blank[rows] = ~flags(pc.invert(pc.utf8_is_space(some)))
    return is_blank


def _compact(lines: Ints) -> Sequence[int] | Ints:
    """Line numbers outlive their batch, so consecutive ones are kept as a range."""
    return range(lines[0], lines[-1] + 1) if len(lines) and lines[-1] - lines[0] == len(lines) - 1 else lines


def _locate(label: str, lines: Sequence[int] | Ints, row: int) -> str:
    return f"{label}:{lines[row]}"
