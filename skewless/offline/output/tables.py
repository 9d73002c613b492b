"""Publishes a job's staged files in a Delta or Iceberg table: a day in each commit, or all rows in one."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from skewless.errors import InputError
from skewless.files import MANIFEST, Place
from skewless.offline.io.lake import manifest_in, open_writer
from skewless.offline.io.table_folders import is_in_catalog
from skewless.offline.output.sinks import StagedFiles, date_of_day


class TableOutput:
    """A table that a job is about to write. Making one raises if the output may not go there.

    `root` is the table's folder, in which hidden entries are free for the job's own use.
    """

    def __init__(self, place: Place, format: str, *, is_daily: bool) -> None:
        self._writer = open_writer(place := place.absolute, format)
        is_taken = not is_in_catalog(place) and _holds_data(place)
        self._before = self._writer.checked(is_daily=is_daily)
        if is_taken and self._before is None:
            raise InputError(f"cannot make a table at {place}: it holds other files; name another")
        self.root = self._before.folder if self._before else self._writer.new_folder()

    def manifest_of(self, day: int) -> dict[str, Any] | None:
        """Returns the manifest that the day had before this job, or None if the table lacked the day."""
        return manifest_in(self._before, date_of_day(day)) if self._before else None

    def tidy(self, day: int, manifest: Mapping[str, Any]) -> None:
        """Does nothing: old versions need their files, until the table's own maintenance removes them."""

    def publish(self, day: int | None, staged: StagedFiles) -> None:
        self._writer.replace(None if day is None else date_of_day(day), *staged)

    @contextlib.contextmanager
    def staging(self) -> Iterator[Place]:
        """Gives a folder to stage files in. If no table is made, nothing is left."""
        staging, existed = self.root / f"_unfinished-{secrets.token_hex(6)}", self.root.exists()
        try:
            yield staging
        finally:
            staging.remove()
            if not existed and not self.root.root:
                with contextlib.suppress(OSError):
                    os.rmdir(self.root.path)


def _holds_data(place: Place) -> bool:
    """Another job may be making the table just now, so its metadata does not count."""
    if place.info().is_file:
        return True
    names = place.entries().keys() - {"metadata"}
    return MANIFEST in names or any(not name.startswith(("_", ".")) for name in names)
