"""One version of a lake table, whatever its format: its columns, its data files and their deleted rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.files import Place
from skewless.offline.io.lake.columns import TableColumn
from skewless.offline.io.listing import DataFile
from skewless.pipelines.jit import Ints


class LakeFile(NamedTuple):
    """A Parquet file of a table.

    `partition` has the value of each partition column, by the column's name. `key` is the file's path as the
    table's metadata has it. `deletes` identifies the file's deleted rows, and is empty if it has none.
    """

    data: DataFile
    partition: Mapping[str, pa.Scalar]
    key: str
    deletes: tuple[str, ...]


class LakeSnapshot(ABC):
    """A table at one version. `files` are in the order in which they were added."""

    format: str
    name: str
    version: str
    folder: Place
    partitioned_by: Sequence[str]
    columns: Sequence[TableColumn]
    files: Sequence[LakeFile]

    @abstractmethod
    def statistics(self, column: TableColumn) -> tuple[pa.Array, pa.Array]:
        """Returns each file's least and greatest value. Both are null if unknown or if it may have nulls."""

    @abstractmethod
    def deleted_rows(self, files: Sequence[LakeFile]) -> list[Ints]:
        """Returns the positions of each file's deleted rows, in order."""

    @abstractmethod
    def marker(self, name: str) -> int | None:
        """Returns the number that a writer has last committed under this name, if any."""

    def bounds(self, column: TableColumn) -> tuple[pa.Array, pa.Array]:
        """As `statistics`, but also for a partition column, and only where the values have a time's order."""
        if all(column.name in file.partition for file in self.files):
            values = pa.array([file.partition[column.name] for file in self.files], column.type)
            return values, values
        if (
            pa.types.is_integer(column.type)
            or pa.types.is_timestamp(column.type)
            or column.type == pa.date32()
        ):
            return self.statistics(column)
        unknown = pa.nulls(len(self.files), column.type)
        return unknown, unknown


def data_file(place: Place) -> DataFile:
    """The table's metadata has a file's partition values, so its folders' names are not read for them."""
    return DataFile(place, str(place), {})


def place_at(location: str, table: Place) -> Place:
    """Returns the place of a whole path in a table's metadata, with the table's settings if in its store."""
    if local := re.fullmatch(r"(?:file:(?://[^/]*)?)?(/.*)", location, re.DOTALL):
        return Place(local[1])
    root = re.match(r"[^/]*//[^/]*|", location)
    assert root is not None
    store = Place.of(root[0])
    return replace(
        table if str(store) == str(replace(table, path="")) else store, path=location[root.end() :]
    )


def no_version_as_of(table: str, time_ms: int) -> InputError:
    return InputError(f"{table} keeps no version from as early as {np.datetime64(time_ms, 'ms')}Z")
