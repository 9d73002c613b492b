"""Commits files to an Iceberg table with pyiceberg, through a catalog or in a folder on a disk."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from itertools import count

import pyarrow as pa
from pyiceberg import manifest
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.io.pyarrow import (
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
    pyarrow_to_schema,
)
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import TableProperties
from pyiceberg.table.metadata import TableMetadata, new_table_metadata
from pyiceberg.table.name_mapping import NameMapping
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.utils.datetime import date_to_days

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.io.lake.columns import child_fields
from skewless.offline.io.lake.iceberg import IcebergSnapshot, open_iceberg
from skewless.offline.io.lake.iceberg_catalogs import catalog_of, catalog_place, failing_in_catalog
from skewless.offline.io.lake.iceberg_folders import publish_metadata
from skewless.offline.io.lake.libraries import failing_to
from skewless.offline.io.lake.manifests import date_of, marker_name
from skewless.offline.io.lake.snapshots import place_at
from skewless.offline.io.lake.stored_types import DATE
from skewless.offline.io.lake.writing import AddedFile, Replacement, TableWriter
from skewless.offline.io.table_folders import table_format


class _IcebergWriter(TableWriter):
    """Tasks write before the table has field ids, so its name mapping gives their files' columns those.

    A manifest's marker is a property of the table.
    """

    conflicts = (CommitFailedException,)

    def _commit(self, snapshot: IcebergSnapshot, change: Replacement) -> None:
        table = snapshot.table
        # pyiceberg would repeat the commit without looking for files that the day has gained since.
        no_retries = {**table.properties, TableProperties.COMMIT_NUM_RETRIES: "0"}
        table.metadata = table.metadata.model_copy(update={"properties": no_retries})
        with table.transaction() as transaction:
            if table.name_mapping() is None:
                transaction.set_properties(_name_mapping_of(table.schema()))
            known = {column.name for column in snapshot.columns}
            if known != set(change.schema.names):
                with transaction.update_schema() as update:
                    update.union_by_name(
                        pa.schema(field for field in change.schema if field.name not in known)
                    )
                    for name in known.difference(change.schema.names):
                        update.delete_column((name,))
            with transaction.update_snapshot().overwrite() as overwrite:
                for file, entry in zip(snapshot.files, snapshot.entries, strict=True):
                    if date_of(file) == change.date:
                        overwrite.delete_data_file(entry)
                for added in change.files:
                    overwrite.append_data_file(_entry(transaction.table_metadata, added, change))
            transaction.set_properties({marker_name(change.date): str(change.marker)})

    def _obstacle(self, snapshot: IcebergSnapshot) -> str | None:
        if any(set(file.partition) != set(snapshot.partitioned_by) for file in snapshot.files):
            return "it has files of an earlier partitioning"
        if any(field.required for field in snapshot.table.schema().fields):
            return "it has required columns, and any column of the output may be null"
        return None


class CatalogWriter(_IcebergWriter):
    """Writes the table `iceberg://CATALOG/NAMESPACE.TABLE`. The namespace must exist."""

    def load(self) -> IcebergSnapshot | None:
        with catalog_of(self.place, "write") as (catalog, identifier), suppress(NoSuchTableError):
            return IcebergSnapshot(catalog.load_table(identifier), str(self.place))
        return None

    def new_folder(self) -> Place:
        with catalog_of(self.place, "write") as (catalog, identifier):
            catalog.load_namespace_properties(catalog.namespace_from(identifier))
            # This is never committed. It only has the catalog choose a folder and hand out credentials.
            staged = catalog.create_table_transaction(identifier, pa.schema({DATE: pa.date32()}))
            return catalog_place(staged._table, staged.table_metadata.location.rstrip("/"))

    def _failing(self) -> AbstractContextManager[object]:
        return failing_in_catalog(self.place, "write")

    def _create(self, schema: pa.Schema, *, is_daily: bool) -> None:
        columns, partitions = _layout(schema, is_daily=is_daily)
        with catalog_of(self.place, "write") as (catalog, identifier), suppress(TableAlreadyExistsError):
            catalog.create_table(identifier, columns, partition_spec=partitions)


class FolderWriter(_IcebergWriter):
    """Writes a table that has no catalog, as Iceberg's Hadoop catalog does."""

    def __init__(self, place: Place) -> None:
        if place.root:
            raise InputError(
                f"cannot write {place}: in an object store, only a catalog can commit to an Iceberg table "
                "safely; write to iceberg://CATALOG/NAMESPACE.TABLE"
            )
        super().__init__(place)

    def load(self) -> IcebergSnapshot | None:
        return (
            IcebergSnapshot(open_iceberg(self.place), str(self.place)) if table_format(self.place) else None
        )

    def new_folder(self) -> Place:
        return self.place

    def _failing(self) -> AbstractContextManager[object]:
        return failing_to("write the Iceberg table", str(self.place))

    def _create(self, schema: pa.Schema, *, is_daily: bool) -> None:
        columns, partitions = _layout(schema, is_daily=is_daily)
        metadata = new_table_metadata(
            columns, partitions, UNSORTED_SORT_ORDER, f"file://{self.place.path}", {}
        )
        with suppress(CommitFailedException):
            publish_metadata(self.place, 1, metadata)

    def _obstacle(self, snapshot: IcebergSnapshot) -> str | None:
        if not snapshot.table.metadata_location.rpartition("/")[2].startswith("v"):
            return "it belongs to a catalog, which would not see a commit to its folder"
        if place_at(snapshot.table.location().rstrip("/"), self.place).absolute != self.place:
            return f"it was moved here from {snapshot.table.location()}, which its metadata still names"
        return super()._obstacle(snapshot)


def _layout(schema: pa.Schema, *, is_daily: bool) -> tuple[Schema, PartitionSpec]:
    """Returns the schema and partitioning of a new table."""
    ids = count(1)

    def numbered(fields: Iterable[pa.Field]) -> list[dict[str, object]]:
        return [
            {"field-id": next(ids), "names": [field.name], "fields": numbered(child_fields(field.type))}
            for field in fields
        ]

    columns = pyarrow_to_schema(schema, NameMapping.model_validate(numbered(schema)))
    if not is_daily:
        return columns, PartitionSpec()
    return columns, PartitionSpec(
        PartitionField(columns.find_field(DATE).field_id, 1000, IdentityTransform(), DATE)
    )


def _name_mapping_of(schema: Schema) -> dict[str, str]:
    return {TableProperties.DEFAULT_NAME_MAPPING: schema.name_mapping.model_dump_json()}


def _entry(metadata: TableMetadata, file: AddedFile, change: Replacement) -> manifest.DataFile:
    schema = metadata.schema()
    statistics = data_file_statistics_from_parquet_metadata(
        file.footer, compute_statistics_plan(schema, metadata.properties), parquet_path_to_id_mapping(schema)
    )
    return manifest.DataFile.from_args(
        content=manifest.DataFileContent.DATA,
        file_path=f"{metadata.location.rstrip('/')}/{file.path}",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record() if change.date is None else Record(date_to_days(change.date)),
        file_size_in_bytes=file.size,
        spec_id=metadata.default_spec_id,
        **statistics.to_serialized_dict(),
    )
