"""Reads a Delta table's log with deltalake, to find the columns, files and deleted rows of one version."""

import json
import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.io.lake.columns import StoredAs, TableColumn
from skewless.offline.io.lake.libraries import failing_to
from skewless.offline.io.lake.snapshots import LakeFile, LakeSnapshot, data_file, no_version_as_of, place_at
from skewless.offline.io.table_folders import THROUGH_SPARK
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.jit import Ints

_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_COMMIT = re.compile(r"\d{20}\.json")


class DeltaSnapshot(LakeSnapshot):
    """A Delta table at `version`, or as it was at `as_of_ms`, or else at its newest version."""

    format = "delta"

    def __init__(self, folder: Place, version: str | None = None, as_of_ms: int | None = None) -> None:
        self.folder, self.name = folder.absolute, str(folder.absolute)
        verb = "read the Delta table" if version is None else f"read version {version} of the Delta table"
        with failing_to(verb, self.name, secrets_of(folder)):
            number = self._version_number(version, as_of_ms)
            self.table = DeltaTable(table_uri(self.folder), number, storage_options(self.folder))
            self.version = str(self.table.version())
            if unknown := sorted(set(self.table.protocol().reader_features or ()) - _READER_FEATURES):
                raise InputError(
                    f"the Delta table {self.name} uses the feature {unknown[0]}; {THROUGH_SPARK}"
                )
            self._mapping = (
                self.table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
            )
            self.columns = [
                TableColumn.of(f, self._stored_as) for f in pa.schema(self.table.schema().to_arrow())
            ]
            actions = pa.table(self.table.get_add_actions())
            self._actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
            self.partitioned_by = self.table.metadata().partition_columns
            for column in self.columns:
                if column.name in self.partitioned_by and column.type in (pa.binary(), pa.large_binary()):
                    # deltalake returns such a partition's value still escaped.
                    raise InputError(
                        f"the Delta table {self.name} is partitioned by the binary column {column.name!r}; "
                        f"{THROUGH_SPARK}"
                    )
            self.files = self._files()

    def statistics(self, column: TableColumn) -> tuple[pa.Array, pa.Array]:
        (physical,) = column.stored_as.names or ()
        least, greatest, nulls = (self._part(kind, physical) for kind in ("min", "max", "null_count"))
        if least is None or greatest is None or nulls is None:
            least = greatest = pa.nulls(len(self.files), column.type)
            return least, greatest
        rows = pa.array(np.arange(len(nulls)), mask=nulls.fill_null(1).to_numpy() != 0)
        return least.take(rows), greatest.take(rows)

    def deleted_rows(self, files: Sequence[LakeFile]) -> list[Ints]:
        return [self._deleted[file.data.place] if file.deletes else NO_INTS for file in files]

    def marker(self, name: str) -> int | None:
        with failing_to("read the Delta table", self.name, secrets_of(self.folder)):
            return self.table.transaction_version(name)

    @cached_property
    def _deleted(self) -> dict[Place, Ints]:
        with failing_to("read the deletion vectors of", self.name, secrets_of(self.folder)):
            return {
                self._place(uri.as_py()): np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
                for batch in pa.RecordBatchReader.from_stream(self.table.deletion_vectors())
                for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
            }

    def _version_number(self, version: str | None, as_of_ms: int | None) -> int | None:
        if version is not None and not (version.isascii() and version.isdigit()):
            raise InputError(f"the Delta table {self.name} has no version {version!r}; a version is a number")
        if as_of_ms is None:
            return None if version is None else int(version)
        # deltalake would give the first version for a time before it.
        commits = [name for name in (self.folder / "_delta_log").entries() if _COMMIT.fullmatch(name)]
        if not (made := bisect_right(commits, as_of_ms, key=self._committed_ms)):
            raise no_version_as_of(self.name, as_of_ms)
        return int(commits[made - 1].removesuffix(".json"))

    def _committed_ms(self, name: str) -> int:
        """As for Spark, that is the commit's own timestamp if the table keeps one, and else its file's."""
        commit = self.folder / "_delta_log" / name
        with commit.open() as stream:
            first = json.loads(stream.read(1 << 20).partition(b"\n")[0])
        return first.get("commitInfo", {}).get("inCommitTimestamp") or commit.info().mtime_ns // 10**6

    def _stored_as(self, field: pa.Field) -> StoredAs:
        about = {} if self._mapping == "none" else field.metadata or {}
        name = about.get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
        id = about.get(b"delta.columnMapping.id") if self._mapping == "id" else None
        return StoredAs(None if id is None else int(id), (name,))

    def _files(self) -> list[LakeFile]:
        partitions = {name: self._part("partition", name) for name in self.partitioned_by}
        actions = self._actions
        vectors = (
            actions["deletion_vector"].to_pylist() if "deletion_vector" in actions.schema.names else None
        )
        return [
            LakeFile(
                data_file(self._place(path)),
                {name: values[row] for name, values in partitions.items()},
                path,
                (str(vectors[row]),) if vectors and vectors[row] else (),
            )
            for row, path in enumerate(actions["path"].to_pylist())
        ]

    def _part(self, kind: str, name: str) -> Any:
        """Returns each file's partition value by a column's name, or a statistic by its physical name."""
        if kind not in self._actions.schema.names or self._actions[kind].type.get_field_index(name) < 0:
            return None
        values = self._actions[kind].combine_chunks()
        return values.flatten()[values.type.get_field_index(name)]

    def _place(self, uri: str) -> Place:
        """The log has a URI that is relative to the table or, in a shallow clone, a whole one."""
        if urlsplit(uri).scheme or uri.startswith("/"):
            return place_at(unquote(uri), self.folder)
        return self.folder / unquote(uri)


def table_uri(folder: Place) -> str:
    return re.sub(r"//[^/]*:[^/]*@", "//", folder.root) + folder.path


def storage_options(folder: Place) -> dict[str, str]:
    """Says how to reach an S3 store in deltalake's terms. Other stores are set up by the environment."""
    if not folder.root.startswith("s3://"):
        return {}
    uri, settings = urlsplit(folder.root), dict(parse_qsl(folder.settings.removeprefix("?")))
    endpoint = settings.get("endpoint_override") or folder.endpoint
    if endpoint and "://" not in endpoint:
        endpoint = f"{settings.get('scheme', 'https')}://{endpoint}"
    region = settings.get("region") or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    options = {
        "aws_endpoint_url": endpoint,
        "aws_allow_http": "true" if endpoint and endpoint.startswith("http://") else None,
        "aws_region": region or ("us-east-1" if endpoint else folder.resolved()[0].region),
        "aws_access_key_id": uri.username and unquote(uri.username),
        "aws_secret_access_key": uri.password and unquote(uri.password),
    }
    return {name: value for name, value in options.items() if value}


def secrets_of(folder: Place) -> list[str]:
    return [unquote(urlsplit(folder.root).password or "")]
