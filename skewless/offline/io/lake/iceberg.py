"""Reads an Iceberg table's manifests with pyiceberg, to find a snapshot's columns, files and deleted rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import ManifestGroupPlanner, Table
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import IdentityTransform

from skewless.errors import InputError, suggest
from skewless.files import Place
from skewless.offline.io.lake.columns import StoredAs, TableColumn, field_id_of
from skewless.offline.io.lake.iceberg_catalogs import catalog_of, catalog_place
from skewless.offline.io.lake.iceberg_folders import PlaceIO, table_in_folder
from skewless.offline.io.lake.libraries import failing_to
from skewless.offline.io.lake.snapshots import LakeFile, LakeSnapshot, data_file, no_version_as_of
from skewless.offline.io.table_folders import THROUGH_SPARK, is_in_catalog
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.jit import Ints


def open_iceberg(place: Place) -> Table:
    """Loads the table that a folder, a metadata file or an `iceberg://` URI names."""
    if is_in_catalog(place):
        with catalog_of(place, "read") as (catalog, identifier):
            return catalog.load_table(identifier)
    with failing_to("read the Iceberg table", str(place)):
        return table_in_folder(place.absolute)


class IcebergSnapshot(LakeSnapshot):
    """An Iceberg table at a snapshot id, tag or branch, or as it was at `as_of_ms`, or else as it is now."""

    format = "iceberg"

    def __init__(
        self, table: Table, name: str, version: str | None = None, as_of_ms: int | None = None
    ) -> None:
        self.table, self.name = table, name
        self.place_of: Callable[[str], Place] = (
            table.io.place_of if isinstance(table.io, PlaceIO) else partial(catalog_place, table)
        )
        with failing_to("read the Iceberg table", name):
            snapshot = self._snapshot(version, as_of_ms)
            self.version = str(snapshot.snapshot_id) if snapshot else "empty"
            # As in Spark, the past has the columns that it had then, and a branch has today's.
            ref = table.refs().get(version or "main")
            is_past = as_of_ms is not None or ref is None or ref.snapshot_ref_type == "tag"
            self._schema = table.scan(
                snapshot_id=snapshot.snapshot_id if snapshot and is_past else None
            ).projection()
            mapping = table.name_mapping()
            self._names = None if mapping is None else dict(_mapped_names(mapping.root))
            self.columns = [
                TableColumn.of(field, self._stored_as) for field in schema_to_pyarrow(self._schema)
            ]
            self.folder = self.place_of(table.location().rstrip("/"))
            self.partitioned_by = [field.name for field in table.spec().fields]
            self.entries: list[manifest.DataFile] = []
            self.files = list(self._files(snapshot)) if snapshot else []

    def statistics(self, column: TableColumn) -> tuple[pa.Array, pa.Array]:
        field: Any = self._schema.find_field(column.stored_as.field_id or column.name)

        def bound(entry: manifest.DataFile, bounds: dict[int, bytes] | None) -> Any:
            written = (bounds or {}).get(field.field_id)
            if written is None or (entry.null_value_counts or {}).get(field.field_id) != 0:
                return None
            # A column of dates may have become one of timestamps since, and a date's bound is in days.
            is_widened = len(written) == 4 and pa.types.is_timestamp(column.type)
            return None if is_widened else from_bytes(field.field_type, written)

        least = [bound(entry, entry.lower_bounds) for entry in self.entries]
        greatest = [bound(entry, entry.upper_bounds) for entry in self.entries]
        return pa.array(least, column.type), pa.array(greatest, column.type)

    def deleted_rows(self, files: Sequence[LakeFile]) -> list[Ints]:
        found: dict[str, list[Ints]] = {file.key: [NO_INTS] for file in files}
        applied = {(file.key, deletes) for file in files for deletes in file.deletes}
        with failing_to("read the deletes of", self.name):
            for deletes in {deletes for _, deletes in applied}:
                for key, positions in _position_deletes(self.place_of(deletes)):
                    if (key, deletes) in applied:
                        found[key].append(positions)
        return [np.unique(np.concatenate(found[file.key])) for file in files]

    def marker(self, name: str) -> int | None:
        return int(self.table.properties[name]) if name in self.table.properties else None

    def _snapshot(self, version: str | None, as_of_ms: int | None) -> Snapshot | None:
        table = self.table
        if as_of_ms is not None:
            if (snapshot := table.snapshot_as_of_timestamp(as_of_ms)) is None:
                raise no_version_as_of(self.name, as_of_ms)
            return snapshot
        if version is None:
            return table.current_snapshot()
        by_id = table.snapshot_by_id(int(version)) if version.isdecimal() else None
        if (snapshot := by_id or table.snapshot_by_name(version)) is None:
            advice = "" if version.isdecimal() else suggest(version, table.refs())
            raise InputError(
                f"the Iceberg table {self.name} has no snapshot, tag or branch {version!r}{advice}"
            )
        return snapshot

    def _stored_as(self, field: pa.Field) -> StoredAs:
        id = field_id_of(field)
        assert id is not None
        names = None if self._names is None else self._names.get(id, ())
        return StoredAs(id, names, self._schema.find_field(id).initial_default)

    def _files(self, snapshot: Snapshot) -> Iterator[LakeFile]:
        added: dict[str, int] = {}

        def note(entry: manifest.ManifestEntry) -> bool:
            self._refuse_unreadable(entry.data_file)
            added[entry.data_file.file_path] = entry.sequence_number or 0
            return True

        io, types = PlaceIO(self.place_of), {column.stored_as.field_id: column for column in self.columns}
        tasks = ManifestGroupPlanner(self.table.metadata, io).plan_files(snapshot.manifests(io)[::-1], note)
        specs = self.table.specs()
        for task in sorted(tasks, key=lambda task: added[task.file.file_path]):
            entry = task.file
            self.entries.append(entry)
            partition = {
                column.name: pa.scalar(entry.partition[place], column.type)
                for place, field in enumerate(specs[entry.spec_id].fields)
                if isinstance(field.transform, IdentityTransform) and (column := types.get(field.source_id))
            }
            deletes = tuple(sorted(file.file_path for file in task.delete_files))
            yield LakeFile(data_file(self.place_of(entry.file_path)), partition, entry.file_path, deletes)

    def _refuse_unreadable(self, entry: manifest.DataFile) -> None:
        if entry.content == manifest.DataFileContent.EQUALITY_DELETES:
            unreadable = "equality deletes"
        elif entry.file_format not in (manifest.FileFormat.PARQUET, manifest.FileFormat.PUFFIN):
            unreadable = f"{entry.file_format.name} files"
        elif entry.key_metadata:
            unreadable = "encrypted files"
        else:
            return
        raise InputError(
            f"the Iceberg table {self.name} has {unreadable}, which Skewless cannot read by itself; "
            f"{THROUGH_SPARK}"
        )


def _mapped_names(fields: Sequence[MappedField]) -> Iterator[tuple[int | None, tuple[str, ...]]]:
    for field in fields:
        yield field.field_id, tuple(field.names)
        yield from _mapped_names(field.fields)


def _position_deletes(place: Place) -> Iterator[tuple[str, Ints]]:
    """Yields the deleted positions of each data file in a file of deletion vectors or of position deletes."""
    content = place.read_bytes()
    if content.startswith(b"PFA1"):
        for vector in deletion_vectors_from_puffin_file(PuffinFile(content)):
            yield vector.referenced_data_file, vector.to_vector().to_numpy()
    else:
        deletes = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["file_path"]).read(
            ["file_path", "pos"]
        )
        by_file = deletes.unify_dictionaries().group_by("file_path").aggregate([("pos", "list")])
        for path, positions in zip(by_file["file_path"].to_pylist(), by_file["pos_list"], strict=True):
            yield path, positions.values.to_numpy()
