"""Writes results. A file appears whole or not at all, and an earlier one stays until then."""

import os
import secrets
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from skewless.errors import InputError, SkewlessWarning, suggest
from skewless.offline.files.json_text import cell_text, json_objects
from skewless.pipelines.arrow import from_arrow
from skewless.pipelines.intake.raw import is_text, matches, plain

_BATCH_ROWS = 65_536
_FILE_IN_FOLDER = "skewless.parquet"
_FORMULA = r"(?s)=.+|[@+-].*[(|!].*"


def write_table(table: pa.Table, path: Path, format: str | None = None) -> None:
    """Parquet, unless `format` or the end of the name says csv or jsonl."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    format = format or (suffix if suffix in _WRITERS else "parquet")
    if format not in _WRITERS:
        raise InputError(f"unknown format {format!r}{suggest(format, _WRITERS)}")
    if format == "parquet" and os.path.isdir(path) and set(os.listdir(path)) <= {_FILE_IN_FOLDER}:
        path = Path(path, _FILE_IN_FOLDER)
    _write(path, lambda file: _WRITERS[format](table, file))


def write_text(text: str, path: Path) -> None:
    _write(path, lambda file: file.write(text.encode(errors="backslashreplace")))


def _write(path: Path, fill: Callable[[BinaryIO], object]) -> None:
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # Renaming would replace the pipe or device.
            with open(path, "wb") as file:
                fill(file)
        else:
            _replace(Path(os.path.realpath(path)), fill)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


def _replace(path: Path, fill: Callable[[BinaryIO], object]) -> None:
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".skewless-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode & 0o777)
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        if draft.exists():
            draft.unlink()


def _write_parquet(table: pa.Table, file: BinaryIO) -> None:
    pq.write_table(table, file)


def _write_csv(table: pa.Table, file: BinaryIO) -> None:
    names = table.schema.names
    _warn_of_formulas(table)
    # Arrow quotes all text, so numbers are left to it: it writes the shortest digits that read back exactly.
    unquoted = [
        pa.types.is_integer(type) or type in (pa.float64(), pa.bool_()) for type in table.schema.types
    ]
    types = [
        type if bare else pa.large_string() for type, bare in zip(table.schema.types, unquoted, strict=True)
    ]
    with arrow_csv.CSVWriter(file, pa.schema(zip(names, types, strict=True))) as writer:
        for batch in table.to_batches(_BATCH_ROWS):
            cells = [c if bare else cell_text(c) for c, bare in zip(batch.columns, unquoted, strict=True)]
            writer.write_batch(pa.RecordBatch.from_arrays(cells, names=names))


def _warn_of_formulas(table: pa.Table) -> None:
    """Escaping a formula would change a value that a model trains on, so it is written as it is."""
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if is_text(column) and len(column) and matches(plain(column), _FORMULA).any():
            message = f"column {name!r} holds text that a spreadsheet may run as a formula; import it as text"
            warnings.warn(message, SkewlessWarning, stacklevel=2)


def _write_json_lines(table: pa.Table, file: BinaryIO) -> None:
    for batch in table.to_batches(_BATCH_ROWS):
        lines = json_objects(batch.schema.names, batch.columns, batch.num_rows, end="\n")
        file.write(from_arrow(lines).values.data)


_WRITERS = {"parquet": _write_parquet, "csv": _write_csv, "jsonl": _write_json_lines}
