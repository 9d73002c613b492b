"""Opens and commits to an Iceberg table by its folder, with no catalog."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from uuid import uuid4

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.io.pyarrow import PyArrowFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement, TableUpdate, update_table_metadata

from skewless.errors import InputError
from skewless.files import Place, write_text
from skewless.offline.io.lake.snapshots import place_at
from skewless.offline.io.table_folders import ICEBERG_METADATA


class PlaceIO(FileIO):
    """Lets pyiceberg reach files as the rest of Skewless does. `place_of` takes a path from the metadata."""

    def __init__(self, place_of: Callable[[str], Place]) -> None:
        super().__init__()
        self.place_of = place_of

    def new_input(self, location: str) -> PyArrowFile:
        filesystem, path = self.place_of(location).resolved()
        return PyArrowFile(location, path, filesystem)

    def new_output(self, location: str) -> PyArrowFile:
        return self.new_input(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self.place_of(location if isinstance(location, str) else location.location).remove()


class _FolderCatalog(NoopCatalog):
    """Commits as Iceberg specifies for "file system tables": by making the next numbered file."""

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        folder, _, name = table.metadata_location.rsplit("/", 2)
        current = read_metadata_file(Place(table.metadata_location))
        metadata = update_table_metadata(current, updates, metadata_location=table.metadata_location)
        file = publish_metadata(Place(folder), int(name.removeprefix("v").partition(".")[0]) + 1, metadata)
        return CommitTableResponse.model_validate({"metadata": metadata, "metadata-location": file.path})


def publish_metadata(folder: Place, number: int, metadata: TableMetadata) -> Place:
    """Makes the table's metadata file of that number. Raises CommitFailedException if another writer has."""
    file, draft = (folder / "metadata" / name for name in (f"v{number}.metadata.json", f".{uuid4()}.tmp"))
    write_text(metadata.model_dump_json(), draft)
    try:
        os.link(draft.path, file.path)
    except FileExistsError:
        raise CommitFailedException(f"another writer has made {file.name}") from None
    finally:
        draft.remove()
    write_text(str(number), folder / "metadata" / "version-hint.text")
    return file


def table_in_folder(place: Place) -> Table:
    """Opens the table at its newest metadata file, or at the one that `place` names."""
    file = place if place.info().is_file else current_metadata_file(place)
    folder, metadata = replace(file, path=file.path.rsplit("/", 2)[0]), read_metadata_file(file)
    io = PlaceIO(partial(_moved, folder, place_at(metadata.location.rstrip("/"), folder)))
    return Table(("folder", folder.name), metadata, str(file), io, _FolderCatalog("folder"))


def current_metadata_file(folder: Place) -> Place:
    """Returns the metadata file with the highest number. Raises if that may not be the current one."""
    by_number: dict[int, list[Place]] = defaultdict(list)
    for name in (folder / "metadata").entries():
        if match := ICEBERG_METADATA.fullmatch(name):
            by_number[int(match["number"])].append(folder / "metadata" / name)
    newest = by_number[max(by_number)]
    # A table that is dropped and made again in the same folder starts its numbers again.
    rivals = [file for files in by_number.values() if len(files) > 1 for file in files]
    if len(newest) > 1 or len({read_metadata_file(file).table_uuid for file in rivals}) > 1:
        first, second = (newest if len(newest) > 1 else rivals)[:2]
        raise InputError(
            f"only its catalog knows the current version of the Iceberg table {folder}, which has both "
            f"{first.name} and {second.name}; name the table through the catalog, or name a metadata file"
        )
    return newest[0]


def read_metadata_file(file: Place) -> TableMetadata:
    # pyiceberg knows only the newer of the two names for a compressed file.
    name = file.name.replace(".metadata.json.gz", ".gz.metadata.json")
    return FromInputFile.table_metadata(PlaceIO(lambda _: file).new_input(name))


def _moved(folder: Place, written_at: Place, location: str) -> Place:
    """The metadata has whole paths. In a table that was copied or moved, they would lead to the old files."""
    place = place_at(location, folder)
    if place.root == written_at.root and f"{place.path}/".startswith(f"{written_at.path}/"):
        return folder.beside(place.path.removeprefix(written_at.path))
    return place
