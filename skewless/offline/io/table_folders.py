"""Recognises the folder of a lake table, so that its files are never read as if they were the table.

Such a folder also holds files that were replaced, rows that were deleted and writes that never committed.
Only the table's metadata says which of them count.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from skewless.errors import InputError
from skewless.files import Place

ICEBERG_METADATA = re.compile(r"v?(?P<number>\d+)(-[0-9a-f-]+)?(\.gz)?\.metadata\.json(\.gz)?")
LAKE_FORMATS = ("delta", "iceberg")
THROUGH_SPARK = "read it through Spark's catalog, with `path: catalog://NAME` and --engine spark"

# Hudi and Paimon come first, because they can keep Delta or Iceberg metadata too, which may be out of date.
_MARKERS = {
    "hudi": (".hoodie", re.compile(r".+")),
    "paimon": ("schema", re.compile(r"schema-\d+")),
    "delta": ("_delta_log", None),
    "iceberg": ("metadata", ICEBERG_METADATA),
}


def is_in_catalog(table: Place) -> bool:
    """Whether the place is `iceberg://CATALOG/NAMESPACE.TABLE`."""
    return table.root.startswith("iceberg://")


def table_format(folder: Place) -> str | None:
    """Returns "delta", "iceberg", "hudi" or "paimon" if the folder is a table of that format."""
    if is_in_catalog(folder):
        return "iceberg"
    for format, (name, entry) in _MARKERS.items():
        marker = folder / name
        # An object store may deny a look above the data. The data's own listing reports any other error.
        with suppress(InputError):
            if marker.is_folder() and (entry is None or any(map(entry.fullmatch, marker.entries()))):
                return format
    return None


def refuse_table_files(root: Place, files: Iterable[str], listed: Iterable[str] | None = None) -> None:
    """Raises InputError if `root` or any of the files under it belongs to a lake table.

    `files` are whole paths on the disk or in the bucket of `root`. For an object store, `listed` has the
    whole path of everything under `root`, hidden or not, which saves a request for each folder.
    """
    start = PurePosixPath(root.path or "/")
    folders = {start, *(PurePosixPath(file).parent for file in files)}
    if not root.root:
        folders |= {PurePosixPath(os.path.realpath(folder)) for folder in folders}
    suspects = {above for folder in folders for above in (folder, *folder.parents)}
    if listed is not None:
        suspects &= {start, *start.parents, *_folders_with_markers(listed)}
    for folder in sorted(suspects):
        table = replace(root, path=str(folder).rstrip("/"))
        if format := table_format(table):
            raise InputError(_refusal(root, table, format))


def _folders_with_markers(paths: Iterable[str]) -> Iterator[PurePosixPath]:
    names = {name for name, _ in _MARKERS.values()}
    parents = {PurePosixPath(path).parent for path in paths}
    return (folder.parent for folder in parents if folder.name in names)


def _refusal(root: Place, table: Place, format: str) -> str:
    kind = f"{'an' if format == 'iceberg' else 'a'} {format.title()} table"
    if format not in LAKE_FORMATS:
        return f"{table} is {kind}, which Skewless cannot read by itself; {THROUGH_SPARK}"
    reached = "" if root == table else f", and {root} leads to its files"
    return (
        f"{table} is {kind}{reached}. Read as plain files, they would include rows that the table has "
        "deleted or replaced; name the table's own folder, with no wildcard"
    )
