"""Remembers which files each source was loaded from, so that a missing file is not taken for removed rows.

A name alone proves nothing, since jobs that rewrite or compact a folder give their files new names. A file is
*missing* if it is gone or empty, and no other file has gained rows of its range of time. If one has, the
file is *superseded*. It is then missing only if its own rows turn out to be in no file, as when it is another
shard that has grown.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from skewless.pipelines.intake import FileTimes
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS

ALL_TIME = -(2**62), 2**62
LEAST_SHARE = 10
"""Files that have under one in this many of the rows of a period do not replace them. They are stragglers."""

_UNKNOWN = ""
"""The name of rows whose file is not known. The rows of any file may replace them."""


class FileListing(NamedTuple):
    """Says that a load has all rows of a source's files from `first_ms` to `last_ms`, both included.

    `batches` describe the files that were read. With `remove_missing` the files count as complete, even if
    some of those of earlier loads are missing. Otherwise, `keeps_live` spares every live row that the files
    have never had a version of.

    `table` names the lake table or database that the batches come from, unless it is empty. It drops files
    and rows on purpose, so it counts as one file, which is never missing.
    """

    batches: Sequence[FileTimes]
    first_ms: int = ALL_TIME[0]
    last_ms: int = ALL_TIME[1]
    remove_missing: bool = False
    keeps_live: bool = False
    table: str | None = None


class LoadedFile(NamedTuple):
    """One file's range of event time and its rows.

    `name` and `folder` are hashes, since a path may hold a user's id.
    """

    name: str
    first_ms: int
    last_ms: int
    rows: int
    folder: str = ""


class LoadedFiles:
    """Compares a source's files with `earlier` ones. `present` and `missing` are in the load's range."""

    def __init__(self, listing: FileListing, earlier: Iterable[LoadedFile]) -> None:
        self._listing, self._earlier = listing, list(earlier)
        self._table = listing.table and _name_of(listing.table)
        self._batches: dict[str, list[FileTimes]] = defaultdict(list)
        for batch in listing.batches:
            if batch.rows:
                self._batches[self._table or _name_of(batch.origin)].append(batch)
        files = (_file_of(name, batches) for name, batches in self._batches.items())
        self.present = [file for file in files if self._is_in_range(file)]
        suspects = [] if listing.remove_missing else self._suspects()
        self.missing = self._find_missing(suspects)
        decided = {_UNKNOWN, *self._batches, *(old.name for old in self.missing)}
        self.superseded = [old for old in suspects if old.name not in decided]

    def note_vanished(self, time_ms: Ints) -> None:
        """Adds to `missing` the superseded files of which nearly all rows have vanished.

        `time_ms` has the times of the loaded rows of which the files have no version. The archive does not
        say which file each came from, so files are judged together with those that overlap them.
        """
        if not len(time_ms):
            return
        starts_ms, ends_ms, rows = np.array([old[1:4] for old in self.superseded]).T
        rows_per_ms, time_ms = rows / (ends_ms - starts_ms + 1), np.sort(time_ms)
        first_ms: Ints = np.maximum(starts_ms, self._listing.first_ms)
        last_ms: Ints = np.minimum(ends_ms, self._listing.last_ms)
        vanished = time_ms.searchsorted(last_ms, "right") - time_ms.searchsorted(first_ms)
        # A job that rewrites a folder leaves files in it, so those folders explain no loss in an empty one.
        folders = {file.folder for file in self.present}
        is_abandoned = np.array([old.folder not in folders for old in self.superseded])
        overwritten = self._overwritten_partitions()
        for own in np.flatnonzero(vanished).tolist():
            if self.superseded[own].folder in overwritten:
                continue
            shared_ms = np.minimum(last_ms, last_ms[own]) - np.maximum(first_ms, first_ms[own]) + 1
            is_peer = (shared_ms > 0) & (is_abandoned | ~is_abandoned[own])
            if vanished[own] > (shared_ms * rows_per_ms)[is_peer].sum() * (1 - 1 / LEAST_SHARE):
                self.missing.append(self.superseded[own])

    def remembered(self, still_missing: Iterable[LoadedFile]) -> list[LoadedFile]:
        """Returns the files to compare the next load with."""
        files = {file.name: file for file in self.present}
        others, missing = set(still_missing), set(self.missing)
        for old in self._earlier:
            if self._is_within_range(old):
                continue
            if (new := files.get(old.name)) is None:
                is_there = old.name in self._batches or old.name == self._table
                is_replaced = self._is_in_range(old) and old not in missing and not is_there
                others.add(old._replace(name=_UNKNOWN) if is_replaced else old)
            else:  # Only a part of the file may have been read.
                ends = min(old.first_ms, new.first_ms), max(old.last_ms, new.last_ms)
                files[old.name] = LoadedFile(old.name, *ends, max(old.rows, new.rows), new.folder)
        # A file's former rows need an entry of their own, if the file is still there with other rows.
        others = {old._replace(name=_UNKNOWN) if old.name in files else old for old in others}
        return [*files.values(), *sorted(others)]

    def _overwritten_partitions(self) -> set[str]:
        """Returns the `name=value` folders whose files were all replaced by about as many rows, or more.

        That is how Spark and Hive restate a partition, so its new rows replace the old whatever they are.
        """
        before, after, kept = Counter[str](), Counter[str](), set[str]()
        for old in self._earlier:
            before[old.folder] += old.rows
            if old.name in self._batches:
                kept.add(old.folder)
        for file in self.present:
            if "=" in PurePath(self._batches[file.name][0].origin).parent.name:
                after[file.folder] += file.rows
        return {folder for folder in after if after[folder] >= before[folder] * (1 - 1 / LEAST_SHARE)} - kept

    def _suspects(self) -> list[LoadedFile]:
        """Returns the earlier files that are gone, or that have changed."""
        present = {file.name: file for file in self.present}
        return [
            old
            for old in self._earlier
            if self._is_in_range(old) and old != present.get(old.name)
            if self._is_within_range(old) or old.name not in self._batches
            if old.name != self._table
        ]

    def _find_missing(self, suspects: Sequence[LoadedFile]) -> list[LoadedFile]:
        if not suspects:
            return []
        present, listing = {file.name: file for file in self.present}, self._listing
        first_ms, last_ms, rows = np.array([old[1:4] for old in suspects]).T
        lengths = last_ms - first_ms + 1
        first_ms, last_ms = np.maximum(first_ms, listing.first_ms), np.minimum(last_ms, listing.last_ms)
        needed = np.floor(rows * ((last_ms - first_ms + 1) / lengths) / LEAST_SHARE)
        names, found = np.array([old.name for old in suspects]), np.zeros(len(suspects))
        rows_before = {old.name: old.rows for old in self._earlier}
        for name, file in present.items():
            batches, is_own = self._batches[name], names == name
            within = sum(batch.rows_between(first_ms, last_ms) for batch in batches)
            gained = np.minimum(within, max(file.rows - rows_before.get(name, 0), 0))
            found += np.where(names == _UNKNOWN, within, gained * ~is_own)
            # In a file that has kept its name, a row may move within its day.
            days = whole_days(first_ms[is_own], last_ms[is_own])
            own = sum(batch.rows_between(*days) for batch in batches)
            found[is_own] += own
            # If that is most of the file, it was restated, however few rows are left. It was not reused.
            needed[is_own] *= own * 2 <= file.rows
        is_missing = found < np.where(np.isin(names, list(present)), needed, np.maximum(needed, 0.5))
        return [old for old, missing in zip(suspects, is_missing, strict=True) if missing]

    def _is_in_range(self, file: LoadedFile) -> bool:
        return file.first_ms <= self._listing.last_ms and file.last_ms >= self._listing.first_ms

    def _is_within_range(self, file: LoadedFile) -> bool:
        return file.first_ms >= self._listing.first_ms and file.last_ms <= self._listing.last_ms


UNRECORDED_TABLE = LoadedFile(_UNKNOWN, TIMELESS_MS, TIMELESS_MS, 1)
"""Stands in for the files of a table with no time, until a load has recorded them."""


def days_as_files(times: Iterable[Ints]) -> list[LoadedFile]:
    """Stands in for files that no load has recorded, with one for each day on which they had rows."""
    rows = Counter[int]()
    for time_ms in times:
        rows.update(rows_by_day(time_ms))
    return [LoadedFile(_UNKNOWN, day * DAY_MS, (day + 1) * DAY_MS - 1, count) for day, count in rows.items()]


class LoadRecord(NamedTuple):
    """One source's entry in `loads.json`: its files, as of the load that ended at commit `through`."""

    through: int = 0
    files: Sequence[LoadedFile] = ()

    @staticmethod
    def of_notes(notes: Mapping[str, Any]) -> "LoadRecord":
        return LoadRecord(notes.get("through", 0), [LoadedFile(*file) for file in notes.get("files", ())])


def _name_of(origin: str) -> str:
    return hashlib.sha256(origin.encode()).hexdigest()[:16]


def _file_of(name: str, batches: Sequence[FileTimes]) -> LoadedFile:
    ends_ms = np.concatenate([batch.sample_ms[[0, -1]] for batch in batches])
    rows, folder = sum(batch.rows for batch in batches), _name_of(batches[0].origin.rpartition("/")[0])
    return LoadedFile(name, int(ends_ms.min()), int(ends_ms.max()), rows, folder)


def rows_by_day(time_ms: Ints) -> dict[int, int]:
    days = time_ms // DAY_MS
    first = int(days.min()) if len(days) else 0
    counts = np.bincount(days - first)
    return {first + int(day): int(counts[day]) for day in np.flatnonzero(counts)}


def whole_days(first_ms: Ints, last_ms: Ints) -> tuple[Ints, Ints]:
    return first_ms // DAY_MS * DAY_MS, (last_ms // DAY_MS + 1) * DAY_MS - 1
