"""Writes Delta and Iceberg tables with the Python libraries, and reads tables as a job does."""

from pathlib import Path

import pyarrow as pa
import pytest

from skewless.feature_defs.plan.records import Location
from skewless.offline.engines.interface import ScanSpec
from skewless.offline.inputs.splits import read_location

deltalake = pytest.importorskip("deltalake")
pyiceberg_catalog = pytest.importorskip("pyiceberg.catalog")

FORMATS = ("delta", "iceberg")


class Lake:
    """A table at `folder/db/NAME`. An Iceberg one is also in the SQL catalog of that folder."""

    def __init__(self, format: str, folder: Path, name: str = "events") -> None:
        folder.mkdir(exist_ok=True)
        self.format, self.path, self.identifier = format, folder / "db" / name, f"db.{name}"
        self.settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"}

    @property
    def catalog(self):
        return pyiceberg_catalog.load_catalog("prod", **self.settings)

    @property
    def table(self):
        if self.format == "delta":
            return deltalake.DeltaTable(self.path)
        return self.catalog.load_table(self.identifier)

    @property
    def version(self) -> str:
        return str(
            self.table.version() if self.format == "delta" else self.table.current_snapshot().snapshot_id
        )

    def append(self, rows: pa.Table, partition: str | None = None, group_rows: int = 1 << 20) -> "Lake":
        if self.format == "delta":
            properties = deltalake.WriterProperties(max_row_group_size=group_rows)
            deltalake.write_deltalake(
                self.path, rows, mode="append", partition_by=partition, writer_properties=properties
            )
            return self
        if not self.path.exists():
            self.catalog.create_namespace_if_not_exists("db")
            properties = {"write.parquet.row-group-limit": str(group_rows)}
            table = self.catalog.create_table(self.identifier, rows.schema, properties=properties)
            if partition:
                table.update_spec().add_identity(partition).commit()
        self.table.append(rows)
        return self

    def delete(self, condition: str) -> None:
        self.table.delete(condition)

    def set_up_catalog(self, monkeypatch) -> None:
        """Makes the catalog known as `prod`."""
        for name, value in self.settings.items():
            monkeypatch.setenv(f"PYICEBERG_CATALOG__PROD__{name.upper()}", value)


def rows_of(path: object, **settings) -> pa.Table:
    """Reads every row and column of a table."""
    batches = read_location(Location((str(path),), **settings), ScanSpec((), 1, everything=True))
    return pa.concat_tables(
        pa.table({name: batch.as_given(name) for name in batch.columns}) for batch in batches
    )
