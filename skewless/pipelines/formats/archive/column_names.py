"""Converts between a source's declared column names and the names in the archive.

The archive calls a column `name@fingerprint`. A column whose definition has changed is therefore another
column, and old values are never read under the new definition.
"""

from collections.abc import Iterable
from dataclasses import replace

from skewless.pipelines.columns import (
    Column,
)
from skewless.pipelines.specs import Source, SourceRows


def archived_names(leaf: Source) -> dict[str, str]:
    """Maps each declared column of `leaf` to its name in the archive."""
    return {name: f"{name}@{meaning[:8]}" for name, meaning in leaf.column_fingerprints.items()}


def declared_name(archived: str) -> str:
    return archived.rpartition("@")[0]


def as_archived(leaf: Source, rows: SourceRows) -> SourceRows:
    """Renames the columns of `leaf` to their archived names."""
    return replace(rows, columns={named: rows.columns[name] for name, named in archived_names(leaf).items()})


def as_declared(leaf: Source, parts: Iterable[SourceRows]) -> SourceRows:
    """Concatenates archived rows under the declared names. A column that a part lacks is null there."""

    def column(rows: SourceRows, name: str, named: str) -> Column:
        return rows.columns[named] if named in rows.columns else Column.nulls(leaf.types[name], len(rows))

    names = archived_names(leaf).items()
    return SourceRows.concat(
        leaf, [replace(rows, columns={name: column(rows, name, n) for name, n in names}) for rows in parts]
    )
