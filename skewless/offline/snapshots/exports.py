"""Groups a source's files into exports, and picks those that a job reads.

An *export* is the files of one snapshot: its `dt=` folders, or the folders or files that its date names.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.engines import Span
from skewless.offline.io.listing import DataFile
from skewless.offline.snapshots.half_written import Export, why_half_written
from skewless.pipelines.intake import TypedBatch, batch_of, find_name, paths_read, raw_paths, type_batch
from skewless.pipelines.specs import Source, conjuncts, names_in

_DATE = re.compile(
    r"(?<![0-9a-f])20\d\d[-_/]?(0[1-9]|1[0-2])[-_/]?(0[1-9]|[12]\d|3[01])([T ]\d\d[-:\d]*)?(?![0-9a-f])"
)


def file_chooser(leaf: Source, span: Span) -> Callable[[Sequence[DataFile]], list[list[DataFile]]] | None:
    """Returns the `choose_files` of a scan of the source, if it is snapshots or, having no time, is one."""
    if leaf.is_timeless:
        return partial(_all_if_finished, leaf)
    return partial(Exports(leaf).around, span) if leaf.snapshots else None


def _all_if_finished(leaf: Source, files: Sequence[DataFile]) -> list[list[DataFile]]:
    """Raises if a job is still writing part files into a folder, as there is no earlier snapshot to use."""
    by_folder: dict[str, list[tuple[DataFile, str | None]]] = defaultdict(list)
    for file in files:
        if file.place.name.startswith("part-"):
            folder = file.place.path.rpartition("/")[0]
            by_folder[folder].append((file, folder))
    for export in (Export.of(members, None) for members in by_folder.values()):
        if cause := why_half_written([export], 0):
            raise InputError(f"source {leaf.name!r} is half written: {export.label} {cause}")
    return [list(files)]


def clock_of(leaf: Source) -> Source:
    """Returns the source with only what decides a row's time and arrival."""
    return replace(leaf, kind="events", snapshots=None, id=(), where=None, deleted=None).narrowed(())


class Exports:
    """Picks the files that a job reads of one source. It keeps to the first listing that it is given.

    Attributes:
        finished: The export of each file that has been picked, by the file's label.
        half_written: Why each export that has been left out is taken to be half written.
    """

    def __init__(self, leaf: Source) -> None:
        self._leaf = leaf
        self._exports: list[Export] | None = None
        self._undated: list[DataFile] = []
        self.finished: dict[str, Export] = {}
        self.half_written: dict[Export, str] = {}

    def within(self, window: Span, listed: Sequence[DataFile]) -> list[list[DataFile]]:
        """Returns the files that belong to no export, then each finished export that may be in the window."""
        exports = self._listed_once(listed)
        chosen = [self._undated] if self._undated else []
        for number, export in enumerate(exports):
            if export.time_ms is None or window.first_ms <= export.time_ms <= window.last_ms:
                if cause := why_half_written(exports, number):
                    self.half_written[export] = cause
                else:
                    self.finished.update((file.label, export) for file in export.files)
                    chosen.append(list(export.files))
        if exports and len(self.half_written) == len(exports) and not chosen:
            export, cause = self.half_written.popitem()
            raise InputError(f"source {self._leaf.name!r} has no finished snapshot: {export.label} {cause}")
        return chosen

    def around(self, requests: Span, listed: Sequence[DataFile]) -> list[list[DataFile]]:
        """As `within`, from the export that its name and the `delay` put in force for the first request."""
        named_ms = (export.time_ms for export in self._listed_once(listed) if export.time_ms is not None)
        arrived_ms = [time_ms for time_ms in named_ms if time_ms + self._leaf.delay_ms <= requests.first_ms]
        return self.within(Span(max(arrived_ms, default=Span().first_ms), requests.last_ms), listed)

    def labelled(self, labels: Collection[str], _: Sequence[DataFile]) -> list[list[DataFile]]:
        """Returns the files that have these labels, by export."""
        groups = [self._undated, *(export.files for export in self._exports or ())]
        return [own for files in groups if (own := [file for file in files if file.label in labels])]

    def _listed_once(self, listed: Sequence[DataFile]) -> list[Export]:
        if self._exports is None:
            self._exports, self._undated = _grouped(self._leaf, listed)
        return self._exports


def _grouped(leaf: Source, files: Sequence[DataFile]) -> tuple[list[Export], list[DataFile]]:
    """Returns the exports, oldest first, and the files that belong to none."""
    clock = replace(clock_of(leaf), arrival=None, explode=()).narrowed(())
    by_folder: dict[str, list[DataFile]] = defaultdict(list)
    for file in files:
        by_folder[file.place.path.rpartition("/")[0]].append(file)
    common = posixpath.commonpath(list(by_folder)) if by_folder else ""
    by_time: dict[int, list[tuple[DataFile, str | None]]] = defaultdict(list)
    by_date: dict[str, list[tuple[DataFile, str | None]]] = defaultdict(list)
    for own in by_folder.values():
        if _is_filtered_out(leaf, own[0]):
            continue
        if (folder := _time_folder(clock, own[0])) and len(rows := _typed(clock, own[0].partitions).rows):
            by_time[int(rows.time_ms[0])] += [(file, folder) for file in own]
            continue
        for file in own:
            date, folder = _date_and_folder(file.place.path, common)
            by_date[date].append((file, folder))
    undated = [file for file, _ in by_date.pop("", ())]
    dated = [Export.of(by_date[date], None) for date in sorted(by_date)]
    return dated + [Export.of(by_time[time_ms], time_ms) for time_ms in sorted(by_time)], undated


def _is_filtered_out(leaf: Source, file: DataFile) -> bool:
    """Whether `where` refuses the file by its folders alone, as `region == "eu"` does `region=us/`."""
    for condition in conjuncts(leaf.where):
        paths = [path for name in names_in(condition) for path in raw_paths(leaf, name)]
        if paths and all(find_name(path, file.partitions, file.label) for path in paths):
            only = replace(leaf, snapshots=None, time=None, arrival=None, id=(), explode=(), deleted=None)
            if not _typed(replace(only, where=condition).narrowed(()), file.partitions).wanted:
                return True
    return False


def _typed(leaf: Source, partitions: Mapping[str, str | None]) -> TypedBatch:
    values = {name: pa.array([value], pa.string()) for name, value in partitions.items()}
    return type_batch(leaf, batch_of(pa.table(values)))


def _time_folder(clock: Source, file: DataFile) -> str | None:
    """Returns the deepest of the `name=value` folders that together give the file's time, if they do."""
    names = {find_name(path, file.partitions, file.label) for path in paths_read(clock)}
    folders = () if None in names else PurePosixPath(file.place.path).parents
    return next((str(folder) for folder in folders if folder.name.partition("=")[0] in names), None)


def _date_and_folder(path: str, common: str) -> tuple[str, str | None]:
    """Returns the digits of the date that names a file, or none, and the folder whose name has that date.

    A date in the `common` folder of all files counts only if it is in that folder's own name.
    """
    folder_end, dates = path.rindex("/"), list(_DATE.finditer(path))
    in_folders = [date for date in dates if len(common) < date.end() <= folder_end]
    date = next(reversed(in_folders or dates), None)
    if date is None or "/" in common[date.end() :]:
        return "", None
    return re.sub(r"\D", "", date[0]), path[
        : path.index("/", date.end())
    ] if date.end() <= folder_end else None
