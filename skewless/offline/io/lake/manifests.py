"""Keeps the manifest of each day that Skewless has written to a table, or of its whole output.

A manifest is a file in the table's `_skewless` folder, which other engines leave alone. The commit that adds
the rows also sets a marker, and the marker names the file. So both appear at once, and the manifest outlasts
compaction and the expiry of old versions.
"""

import datetime
from typing import Any

from skewless.files import Place, read_manifest
from skewless.offline.io.lake.snapshots import LakeFile, LakeSnapshot
from skewless.offline.io.lake.stored_types import DATE

OWN_FOLDER = "_skewless"
FILE_PREFIX = "skewless-"


def marker_name(date: datetime.date | None) -> str:
    return f"skewless.{date or 'all'}"


def manifest_file(table: Place, date: datetime.date | None, marker: int) -> Place:
    return table / OWN_FOLDER / f"{date or 'all'}-{marker}.json"


def date_of(file: LakeFile) -> datetime.date | None:
    """Returns the day that a file is of, or None if the table is not partitioned as daily output is."""
    return file.partition[DATE].as_py() if DATE in file.partition else None


def manifest_in(snapshot: LakeSnapshot, date: datetime.date | None) -> dict[str, Any] | None:
    """Returns None if Skewless has not written the day, or if it has since been deleted or rolled back."""
    marker = snapshot.marker(marker_name(date))
    if marker is None or not (file := manifest_file(snapshot.folder, date, marker)).exists():
        return None
    manifest = read_manifest(file)
    names = {file.data.place.name for file in snapshot.files if date_of(file) == date}
    is_of_another_run = any(name.startswith(FILE_PREFIX) for name in names - manifest["files"].keys())
    return None if is_of_another_run or bool(names) != bool(manifest["files"]) else manifest
