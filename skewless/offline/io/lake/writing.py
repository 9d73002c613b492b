"""Replaces one day of a lake table, or all of its rows, with files that tasks have written.

1. The table is made if it is missing, and the files' columns are checked against it.
2. The files are moved into it and the manifest is written. No reader sees either yet.
3. One commit removes the old files, adds the new ones and sets the manifest's marker. If another writer has
   committed in the meantime, the table is read again and the commit is repeated.
"""

import datetime
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from skewless.errors import InputError
from skewless.files import Place, manifest_text, sync_folder, write_text
from skewless.offline.io.lake.manifests import FILE_PREFIX, OWN_FOLDER, manifest_file, marker_name
from skewless.offline.io.lake.snapshots import LakeSnapshot, data_file
from skewless.offline.io.lake.stored_types import DATE
from skewless.offline.io.readers import read_footer
from skewless.pipelines.specs import fingerprint

_ATTEMPTS = 30


class AddedFile(NamedTuple):
    """A Parquet file that is in a table's folder, at `path` from there, and is not committed yet."""

    path: str
    size: int
    footer: pq.FileMetaData


class Replacement(NamedTuple):
    """One commit: `files` take the place of those of `date`, or of all. `schema` is the table's after it."""

    date: datetime.date | None
    schema: pa.Schema
    files: Sequence[AddedFile]
    marker: int


class TableWriter(ABC):
    """Writes to the table at `place`, which need not exist yet. A subclass has its format's own steps."""

    conflicts: tuple[type[Exception], ...]
    """What the format's library raises when another writer has committed first."""

    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def load(self) -> LakeSnapshot | None:
        """Returns the table as it is now, or None if there is none."""

    @abstractmethod
    def new_folder(self) -> Place:
        """Returns the folder that the table will have once it is made."""

    @abstractmethod
    def _failing(self) -> AbstractContextManager[object]:
        """Turns the library's failures into InputError."""

    @abstractmethod
    def _create(self, schema: pa.Schema, *, is_daily: bool) -> None:
        """Makes an empty table, unless another writer just has."""

    @abstractmethod
    def _commit(self, snapshot: Any, change: Replacement) -> None:
        """Commits on top of `snapshot`, or raises one of `conflicts`."""

    @abstractmethod
    def _obstacle(self, snapshot: Any) -> str | None:
        """Says why plain Parquet files cannot be added to the table, if they cannot."""

    def checked(self, *, is_daily: bool) -> LakeSnapshot | None:
        """As `load`, but raises if the table is not one that this output may go to."""
        if (snapshot := self.load()) is None:
            return None
        if snapshot.files and not (snapshot.folder / OWN_FOLDER).exists():
            obstacle: str | None = "it has rows that Skewless did not write"
        elif list(snapshot.partitioned_by) != ([DATE] if is_daily else []):
            has = f"partitioned by {', '.join(snapshot.partitioned_by)}"
            obstacle = f"it is {has if snapshot.partitioned_by else 'not partitioned'}, and output " + (
                f"with --from is partitioned by {DATE}" if is_daily else "without --from is not"
            )
        else:
            obstacle = self._obstacle(snapshot)
        if obstacle:
            raise InputError(f"cannot write the table {self.place}: {obstacle}; name another")
        return snapshot

    def replace(self, date: datetime.date | None, staged: Place, manifest: Mapping[str, Any]) -> None:
        """Publishes the files of `staged` that the manifest lists, as the rows of `date` or as all rows."""
        footers = {name: read_footer(data_file(staged / name)) for name in manifest["files"]}
        stored = next(iter(footers.values())).schema.to_arrow_schema().remove_metadata()
        if (snapshot := self.checked(is_daily=date is not None)) is None:
            with self._failing():
                self._create(stored, is_daily=date is not None)
            snapshot = self._existing(date)
        self._merged_schema(snapshot, stored, date)
        within, marker = "data" if date is None else f"data/{DATE}={date}", time.time_ns()
        files = [
            _moved(staged / name, snapshot.folder, f"{within}/{FILE_PREFIX}{name}", footer)
            for name, footer in footers.items()
            if footer.num_rows
        ]
        listed = {FILE_PREFIX + name: rows for name, rows in manifest["files"].items() if rows}
        content = {**manifest, "files": listed, "digest": _digest(files)}
        write_text(manifest_text(content), manifest_file(snapshot.folder, date, marker))
        with self._failing():
            for attempt in range(1, _ATTEMPTS + 1):
                change = Replacement(date, self._merged_schema(snapshot, stored, date), files, marker)
                try:
                    self._commit(snapshot, change)
                    return
                except self.conflicts:
                    if attempt == _ATTEMPTS:
                        raise
                time.sleep(random.uniform(0, 0.05 * attempt))
                # A commit whose reply was lost looks like a conflict with itself.
                if (snapshot := self._existing(date)).marker(marker_name(date)) == marker:
                    return

    def _existing(self, date: datetime.date | None) -> LakeSnapshot:
        if (snapshot := self.checked(is_daily=date is not None)) is None:
            raise InputError(f"cannot write the table {self.place}: it was removed while this job ran")
        return snapshot

    def _merged_schema(
        self, snapshot: LakeSnapshot, stored: pa.Schema, date: datetime.date | None
    ) -> pa.Schema:
        """Returns the table's columns with the new ones added. Other days keep those that this day lacks."""
        known = {column.name: column.type for column in snapshot.columns}
        for field in stored:
            if known.get(field.name, field.type) != field.type:
                raise InputError(
                    f"cannot write the table {self.place}: its column {field.name!r} is {known[field.name]}, "
                    f"and the new rows have {field.type}; rename the column, or name another table"
                )
        return pa.schema({**({} if date is None else known), **{field.name: field.type for field in stored}})


def _moved(staged: Place, table: Place, path: str, footer: pq.FileMetaData) -> AddedFile:
    filesystem, target = (table / path).resolved()
    size = staged.info().size
    with table.failing_to("write"):
        if not table.root:
            filesystem.create_dir(target.rpartition("/")[0])
        filesystem.move(staged.resolved()[1], target)
    if not table.root:
        for folder in Path(target).parents[: path.count("/") + 1]:
            sync_folder(folder)
    return AddedFile(path, size, footer)


def _digest(files: Sequence[AddedFile]) -> str:
    """Hashes the sizes and statistics of every row group, which are the same when a day is written again."""
    groups = (file.footer.row_group(n) for file in files for n in range(file.footer.num_row_groups))
    return fingerprint([repr(group.to_dict()) for group in groups])
