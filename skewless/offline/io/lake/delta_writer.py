"""Commits files to a Delta table with deltalake."""

import json
import time
from contextlib import AbstractContextManager

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction

from skewless.files import Place
from skewless.offline.io.lake.delta import DeltaSnapshot, secrets_of, storage_options, table_uri
from skewless.offline.io.lake.libraries import failing_to
from skewless.offline.io.lake.manifests import marker_name
from skewless.offline.io.lake.stored_types import DATE
from skewless.offline.io.lake.writing import AddedFile, Replacement, TableWriter


class DeltaWriter(TableWriter):
    """A manifest's marker is the version of an application's transaction, which checkpoints keep."""

    conflicts = (CommitFailedError,)

    def load(self) -> DeltaSnapshot | None:
        has_commits = any(name.endswith(".json") for name in (self.place / "_delta_log").entries())
        return DeltaSnapshot(self.place) if has_commits else None

    def new_folder(self) -> Place:
        return self.place

    def _failing(self) -> AbstractContextManager[object]:
        return failing_to("write the Delta table", str(self.place), secrets_of(self.place))

    def _create(self, schema: pa.Schema, *, is_daily: bool) -> None:
        try:
            DeltaTable.create(
                table_uri(self.place),
                schema,
                partition_by=[DATE] if is_daily else None,
                storage_options=storage_options(self.place),
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except (DeltaError, FileExistsError):
            if self.load() is None:
                raise

    def _commit(self, snapshot: DeltaSnapshot, change: Replacement) -> None:
        partition = {} if change.date is None else {DATE: str(change.date)}
        now_ms = time.time_ns() // 10**6
        added = [
            AddAction(file.path, file.size, partition, now_ms, True, _statistics(file))
            for file in change.files
        ]
        # The table's own fields are passed on as they are, with their comments.
        own = {field.name: field for field in pa.schema(snapshot.table.schema().to_arrow())}
        marker = Transaction(marker_name(change.date), change.marker)
        snapshot.table.create_write_transaction(
            [*added],
            "overwrite",
            pa.schema(own.get(field.name, field) for field in change.schema),
            partition_by=list(partition),
            partition_filters=[(name, "=", value) for name, value in partition.items()] or None,
            commit_properties=CommitProperties(max_commit_retries=0, app_transactions=[marker]),
        )

    def _obstacle(self, snapshot: DeltaSnapshot) -> str | None:
        settings = snapshot.table.metadata().configuration
        if settings.get("delta.columnMapping.mode", "none").lower() != "none":
            return "it uses column mapping"
        fields = snapshot.table.schema().fields
        has_rules = any(
            not one.nullable or any(key.startswith("delta.") for key in one.metadata) for one in fields
        )
        if has_rules or any(key.startswith("delta.constraints.") for key in settings):
            return "it has constraints or generated columns, which Skewless would not enforce"
        return None


def _statistics(file: AddedFile) -> str:
    """Returns the file's rows and the range of each column of integers or instants, for skipping it."""
    footer, schema = file.footer, file.footer.schema.to_arrow_schema()
    places = {column.path: place for place, column in enumerate(footer.schema)}
    least, greatest, nulls = {}, {}, {}
    for field in schema:
        if field.type not in (pa.int32(), pa.int64(), pa.timestamp("us", "UTC")):
            continue
        groups = [
            footer.row_group(n).column(places[field.name]).statistics for n in range(footer.num_row_groups)
        ]
        if groups and all(group and group.has_min_max for group in groups):
            nulls[field.name] = sum(group.null_count for group in groups)
            least[field.name] = min(group.min for group in groups)
            greatest[field.name] = max(group.max for group in groups)
    statistics = {
        "numRecords": footer.num_rows,
        "minValues": least,
        "maxValues": greatest,
        "nullCount": nulls,
    }
    return json.dumps(statistics, default=lambda instant: instant.isoformat(timespec="milliseconds"))
