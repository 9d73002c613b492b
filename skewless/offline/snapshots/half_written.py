"""Tells from an export's files, without reading their rows, that its writer has not finished."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from skewless.files import Place
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers import failing_to_read

MARKER = "_SUCCESS"

_IN_PROGRESS = re.compile(
    r"/(_temporary|\.spark-staging[^/]*|\.hive-staging[^/]*)$|\.(_COPYING_|tmp|inprogress[^/]*)$"
)
_ENDING_BY_START = {b"PAR1": rb"PAR[1E]\Z", b"ARROW1": rb"ARROW1\Z", b"ORC\n": rb"(?s)ORC.\Z"}
_BINARY_SUFFIXES = (".parquet", ".orc", ".arrow", ".feather", ".avro")
_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_END_BYTES = 8
_NEIGHBOURS = 10
"""How many of the exports before one show whether their writer leaves a marker."""


@dataclass(frozen=True, eq=False)
class Export:
    """The files of one snapshot. Its `folders` hold no others. `time_ms` is known if their names give it."""

    files: Sequence[DataFile]
    folders: Sequence[Place]
    time_ms: int | None

    @staticmethod
    def of(members: Sequence[tuple[DataFile, str | None]], time_ms: int | None) -> Export:
        """Takes each file with the path of its dated folder, if it has one."""
        folders = dict.fromkeys(replace(file.place, path=folder) for file, folder in members if folder)
        return Export([file for file, _ in members], list(folders), time_ms)

    @cached_property
    def label(self) -> str:
        """The name of its first folder, or else of its first file, for messages."""
        first = self.files[0]
        return first.label.removesuffix(first.place.path[len(self.folders[0].path) :] if self.folders else "")

    @cached_property
    def entries(self) -> frozenset[str]:
        """The paths of all that its folders hold, hidden or not."""
        return frozenset(f"{one.path}/{name}" for one in self.folders for name in one.entries(recursive=True))

    @cached_property
    def is_marked_whole(self) -> bool:
        """Whether it has one folder, and a marker there."""
        return len(self.folders) == 1 and f"{self.folders[0].path}/{MARKER}" in self.entries

    @cached_property
    def is_marked(self) -> bool:
        """Whether each of its files has a marker beside it, or in its dated folder."""
        marked = [path.removesuffix(MARKER) for path in self.entries if path.endswith(f"/{MARKER}")]
        return all(file.place.path.startswith(tuple(marked)) for file in self.files)

    @cached_property
    def has_footers(self) -> bool:
        """Whether each of its files ends in a footer, which shows that its writer closed it."""
        return all(
            _both_ends(file)[0].startswith(tuple(_ENDING_BY_START)) and not _lacks_footer(file)
            for file in self.files
        )

    @cached_property
    def parts(self) -> set[str]:
        """The `name=value` folders that only some of its files are in."""
        of_files = [{f"{name}={value}" for name, value in file.partitions.items()} for file in self.files]
        return set.union(*of_files) - set.intersection(*of_files)


def why_half_written(exports: Sequence[Export], number: int) -> str | None:
    """Returns the end of a sentence that says why this one of the exports seems half written, or None."""
    export, earlier = exports[number], exports[max(number - _NEIGHBOURS, 0) : number]
    neighbours = [earlier[-1], *exports[number + 1 : number + 2]] if earlier else []
    if neighbours and (part := _lacking_part(export, neighbours)):
        return f"lacks {part}, which the snapshot before it has"
    if export.is_marked:
        return None
    if leftover := min(filter(_IN_PROGRESS.search, export.entries), default=None) or _staging_folder(export):
        return f"is still being written, or its writer failed, as there is {leftover}"
    if export.folders and _have_markers(earlier, exports[number + 1 : number + 3]):
        return f"has no {MARKER} file, unlike the snapshots beside it"
    if cut := next(filter(_lacks_footer, export.files), None):
        return f"has a file that is cut short, {cut.label}"
    # Some writers leave out the last line break, so that is a sign only if the exports beside it have one.
    cut = next(filter(_ends_within_line, export.files), None) if neighbours else None
    if cut and not any(_ends_within_line(file) for other in neighbours for file in other.files):
        return f"has a file that ends in the middle of a line, {cut.label}"
    return None


def _have_markers(earlier: Sequence[Export], later: Sequence[Export]) -> bool:
    """Whether the writer leaves markers. The later exports count only if there is no earlier one."""
    if earlier:
        return 2 * sum(export.is_marked for export in earlier) >= len(earlier)
    return len(later) > 1 and all(export.is_marked for export in later)


def _lacking_part(export: Export, neighbours: Sequence[Export]) -> str | None:
    """Names a part, such as `region=eu`, that a job of its own writes and that the `neighbours` have."""
    before, expected = neighbours[0], set.intersection(*(other.parts for other in neighbours))
    is_written_apart = len(before.folders) > 1 or (export.is_marked and not export.is_marked_whole)
    present = {f"{name}={value}" for file in export.files for name, value in file.partitions.items()}
    return min(expected - present, default=None) if is_written_apart else None


def _staging_folder(export: Export) -> str | None:
    """Finds more of the export in the `_temporary` beside it, which is where `partitionBy` writes."""
    for folder in export.folders:
        staging = replace(folder, path=folder.path.rpartition("/")[0]) / "_temporary"
        if any(folder.name in path.split("/") for path in staging.entries(recursive=True)):
            return str(staging)
    return None


def _lacks_footer(file: DataFile) -> bool:
    start, end = _both_ends(file)
    if len(end) < _END_BYTES:
        return file.label.lower().endswith(_BINARY_SUFFIXES)
    return any(
        start.startswith(magic) and not re.search(ending, end) for magic, ending in _ENDING_BY_START.items()
    )


def _ends_within_line(file: DataFile) -> bool:
    if not file.label.lower().endswith(_TEXT_SUFFIXES):
        return False
    return _both_ends(file)[1].rstrip(b"\0")[-1:] not in b"\r\n"  # In UTF-16 a zero follows the line break.


def _both_ends(file: DataFile) -> tuple[bytes, bytes]:
    with failing_to_read(file), file.filesystem.open_input_file(file.path) as stream:
        size = min(stream.size(), _END_BYTES)
        return stream.read(size), stream.read_at(size, stream.size() - size)
