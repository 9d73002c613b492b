"""A project of one source, `src`, read from files or from rows in memory."""

from pathlib import Path
from typing import Any

from skewless.feature_defs.plan.records import Plan
from skewless.offline.lookup.history import History
from skewless.pipelines.specs.source_rows import SourceRows
from tests.support.columns import values_of
from tests.support.projects import write_project


def source_plan(folder: Path, **source: Any) -> Plan:
    """A table, so that it needs no time, unless `kind` says otherwise."""
    return write_project(folder, {"sources": {"src": {"kind": "table", **source}}})


def read_source(folder: Path, **source: Any) -> SourceRows:
    plan = source_plan(folder, **source)
    return History(plan).read(plan.source("src"))


def read_file(folder: Path, name: str, content: str | bytes, **source: Any) -> SourceRows:
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_source(folder, path=name, **source)


def columns_of(rows: SourceRows) -> dict[str, list[Any]]:
    return {name: values_of(column) for name, column in rows.columns.items()}
