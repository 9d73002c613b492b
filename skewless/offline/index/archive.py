"""The index of the archive: which runs of commits can hold a source's rows from some time on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skewless.files import Place
from skewless.offline.engines import Engine
from skewless.offline.index.cache import Arrays, IndexCache, Stamp
from skewless.offline.index.logs import RUN_BYTES
from skewless.offline.index.readings import number_of
from skewless.offline.lookup import StateReader
from skewless.pipelines.formats.archive import Commit
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Source


class _Segment(NamedTuple):
    """The runs of one segment. `offsets` and `numbers` say where each starts, and where the last one ends.

    `run`, `source` and `newest_ms` have an entry for each source that a run has commits of. `last_visible`
    has the number of the last commit that waits for no later one, if there is one.
    """

    offsets: Ints
    numbers: Ints
    run: Ints
    source: Ints
    newest_ms: Ints
    last_visible: Ints


class _Stretch(NamedTuple):
    """Neighbouring runs of a segment: their bytes, and the number of their first commit."""

    extent: range
    first: int


class IndexedArchive(StateReader):
    """Reads the archive as far as it was written when it was first needed, and skips commits unread."""

    def __init__(self, reader: StateReader, engine: Engine, cache: IndexCache) -> None:
        self.place, self._reader, self._engine, self._cache = reader.place, reader, engine, cache

    def __reduce__(self) -> tuple[type, tuple[Place]]:
        """The index stays on the driver."""
        return StateReader, (self.place,)

    def last_commit(self, starts: list[int]) -> int:
        return max((int(n) for segment in self._segments.values() for n in segment.last_visible), default=0)

    def narrowed(self, source: Source, first_ms: int) -> StateReader:
        """Also keeps each leaf's last run, which shows that the archive has that leaf at all."""
        segments, names = self._segments, [number_of(leaf.name) for leaf in source.leaves]
        ends = [1, *(int(segment.numbers[-1]) for segment in segments.values())]
        if ends[:-1] != list(segments):
            return self._reader  # It says which commit is missing.
        needed = {
            start: set(own.run[np.isin(own.source, names) & (own.newest_ms >= first_ms)].tolist())
            for start, own in segments.items()
        }
        for name in names:
            if having := [start for start, own in segments.items() if name in own.source]:
                last = segments[having[-1]]
                needed[having[-1]].add(int(last.run[last.source == name][-1]))
        stretches = {
            start: _stretches(segments[start], sorted(runs)) for start, runs in needed.items() if runs
        }
        return _NarrowedArchive(self.place, stretches)

    @cached_property
    def _segments(self) -> dict[int, _Segment]:
        reader, starts = self._reader, list(self._reader.archive_segments())
        keys = {start: f"archive {reader.segment(start)}" for start in starts}
        stamps = {start: Stamp.of(reader.segment(start)) for start in starts}
        entries = {start: self._cache.get(keys[start], stamps[start]) for start in starts}
        if lacking := [start for start in starts if entries[start] is None]:
            last = starts[-1]
            made = self._engine.each(lacking, lambda _, start: [_summary_of(reader, start, start == last)], 1)
            for start, summary in zip(lacking, made.notes(_Segment), strict=True):
                self._cache.put(keys[start], stamps[start], summary)
                entries[start] = summary
        return {start: _Segment(*entry) for start, entry in entries.items() if entry is not None}


class _NarrowedArchive(StateReader):
    """An archive that has only some stretches of its segments."""

    def __init__(self, place: Place, stretches: Mapping[int, Sequence[_Stretch]]) -> None:
        self.place, self._stretches = place, stretches

    def archive_segments(self) -> dict[int, int]:
        return {start: sum(len(one.extent) for one in own) for start, own in self._stretches.items()}

    def commits_in(self, starts: list[int], source: Source, after: int, through: int | None) -> list[Commit]:
        names = {leaf.name for leaf in source.leaves}
        return [
            commit
            for start in starts
            for extent, first in self._stretches[start]
            if through is None or first <= through
            for commit, _ in self.segment_commits(start, extent, first)
            if commit.source in names and after < commit.number <= (through or commit.number)
        ]


def _stretches(segment: _Segment, runs: list[int]) -> list[_Stretch]:
    breaks = [0, *(np.flatnonzero(np.diff(runs) > 1) + 1).tolist(), len(runs)]
    return [
        _Stretch(
            range(*segment.offsets[[runs[start], runs[stop - 1] + 1]]), int(segment.numbers[runs[start]])
        )
        for start, stop in pairwise(breaks)
    ]


def _summary_of(reader: StateReader, start: int, is_last: bool) -> Arrays:
    offsets, numbers, visible = [0], [start], list[int]()
    newest_ms: dict[tuple[int, str], int] = {}
    end, following = 0, start
    for commit, commit_end in reader.segment_commits(start, None, start, is_last=is_last):
        if end - offsets[-1] >= RUN_BYTES:
            offsets.append(end)
            numbers.append(following)
        key = len(offsets) - 1, commit.source
        newest_ms[key] = max(commit.note.newest_ms, newest_ms.get(key, commit.note.newest_ms))
        end, following = commit_end, commit.number + 1
        visible = visible if commit.note.more else [commit.number]
    columns = (
        [*offsets, end],
        [*numbers, following],
        [run for run, _ in newest_ms],
        [number_of(name) for _, name in newest_ms],
        list(newest_ms.values()),
        visible,
    )
    return _Segment(*(np.array(column, np.int64) for column in columns))
