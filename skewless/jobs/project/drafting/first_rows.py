"""Reads the first rows of a log, wherever a source with the same settings would find it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from skewless.errors import DefinitionError, InputError
from skewless.feature_defs.compiler.sources import check_locations, locate_sources
from skewless.feature_defs.parsing import Mistakes, ProjectFile, read_declarations
from skewless.feature_defs.plan import Location
from skewless.offline.engines import ScanSpec
from skewless.offline.inputs import read_location
from skewless.pipelines.intake import RawBatch, joined_table, refuse_unreadable

MAX_ROWS = 1_000_000
_ROW_BYTES = 1_000


def first_rows(settings: Mapping[str, object], folder: Path) -> pa.Table:
    """Returns every column of up to `MAX_ROWS` rows. Broken lines are left out, unless all are broken.

    `settings` are the keys of a source in a project in `folder`. Errors name them as options of `init`.
    """
    location, spec = _location(settings, folder), ScanSpec((), _ROW_BYTES, everything=True)
    try:
        batches = list(_first_batches(read_location(location, spec)))
        if any(batch.length for batch in batches):
            batches = [replace(batch, unreadable=()) for batch in batches]
        refuse_unreadable(batches)
    except InputError as error:
        raise InputError(_with_options(str(error))) from None
    columns = [{name: batch.as_given(name) for name in batch.columns} for batch in batches]
    return joined_table(columns, batches)[:MAX_ROWS]


def _location(settings: Mapping[str, object], folder: Path) -> Location:
    text = json.dumps({"sources": {"log": {"kind": "events", **settings}}}, ensure_ascii=False)
    mistakes = Mistakes()
    declarations = read_declarations([ProjectFile(str(folder / "skewless.yaml"), text)], mistakes)
    check_locations(declarations, mistakes)
    try:
        mistakes.raise_if_any()
    except DefinitionError as error:
        raise InputError(re.sub(r"(?m)^.*?:1: sources\.log\.", "--", str(error))) from None
    return locate_sources(declarations)["log"]


def _first_batches(batches: Iterator[RawBatch]) -> Iterator[RawBatch]:
    rows = 0
    for batch in batches:
        yield batch
        if (rows := rows + batch.length) >= MAX_ROWS:
            return


def _with_options(message: str) -> str:
    """Adds to a reader's advice about a source's keys what those keys are called on the command line."""
    keys = dict.fromkeys(re.findall(r"`(format|encoding|delimiter|escape|header|names)\b", message))
    options = ["--header or --no-header" if key == "header" else f"--{key}" for key in keys]
    return f"{message}\nFor `init`, give that as {', '.join(options)}" if options else message
