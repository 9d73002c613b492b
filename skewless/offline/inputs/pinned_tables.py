"""Opens the inputs that are tables and not loose files, and keeps each at one version for a whole job."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from skewless.feature_defs.plan import Location
from skewless.offline.engines import ScanSpec, Split
from skewless.offline.inputs.database_tables import DatabaseTable
from skewless.offline.inputs.lake_splits import LakeTable
from skewless.offline.io.databases import Connections
from skewless.offline.io.lake import open_snapshot


class PinnedTable(Protocol):
    """A table as it was when a job first opened it."""

    @property
    def version(self) -> Mapping[str, object]:
        """The table's name, format and version, for the job's output. It is ready for JSON."""

    def splits(self, spec: ScanSpec, task_bytes: int) -> list[Split]:
        """Cuts the rows into splits. Those outside the spec's span may be left out.

        There is at least one batch, even of no rows, so that the table's columns can be checked.
        """


class TablePins:
    """The tables that one job has opened. Sources that name the same table read the same version of it."""

    def __init__(self) -> None:
        self._opened: dict[Location, PinnedTable | None] = {}
        self._connections = Connections()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Leaves the tables on the driver. A task is given splits, which are pinned already."""
        return TablePins, ()

    @property
    def versions(self) -> list[Mapping[str, object]]:
        """The version of each table that was opened."""
        return sorted((table.version for table in self._opened.values() if table), key=str)

    def open(self, location: Location) -> tuple[list[PinnedTable], Location]:
        """Returns the tables among the location's paths, and the location with only its other paths."""
        found = {path: self._table_at(path, location) for path in location.paths}
        loose = tuple(path for path, table in found.items() if table is None)
        return [table for table in found.values() if table], replace(location, paths=loose)

    def _table_at(self, path: str, location: Location) -> PinnedTable | None:
        path = path.rstrip("/") if "://" in path else os.path.realpath(path)
        key = Location(
            (path,),
            version=location.version,
            as_of_ms=location.as_of_ms,
            database=location.database,
            decimal=location.decimal if location.database else None,
        )
        if key not in self._opened:
            self._opened[key] = (
                DatabaseTable(self._connections, path, key.database, key.decimal)
                if key.database
                else _open(key)
            )
        table = self._opened[key]
        return table.with_decimal(location.decimal) if isinstance(table, LakeTable) else table


def _open(location: Location) -> PinnedTable | None:
    """Opens the table at the location's one path, or returns None if that path leads to loose files."""
    snapshot = open_snapshot(location.paths[0], location.version, location.as_of_ms)
    return None if snapshot is None else LakeTable(snapshot)
