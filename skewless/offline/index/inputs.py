"""The index of one input: which of its parts a job has to read, and what they hold."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from os import PathLike, fspath
from typing import TypeVar

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan import Location
from skewless.offline.engines import (
    FOREVER_MS,
    Engine,
    Span,
    SplitInput,
    TablePins,
    file_splits,
    open_input,
    split_input,
)
from skewless.offline.index.cache import Arrays, IndexCache, Stamp
from skewless.offline.index.parts import FileCut, cut_file, cuts_from_arrays, cuts_to_arrays, read_cut
from skewless.offline.index.readings import Reading
from skewless.offline.index.request_ids import IdSearch, IdTable
from skewless.offline.index.summaries import (
    EntryKind,
    Minutes,
    Outline,
    PartSummary,
    activity_at,
    joined_summaries,
    summarize,
)
from skewless.offline.io.listing import CATALOG, DataFile
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.intake import RawBatch
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.completeness import MINUTE_MS, Activity
from skewless.pipelines.specs import fingerprint

Total = TypeVar("Total")

_THREADS = 16
_PARTS_AT_ONCE = 64
"""So many summaries are on the driver at a time."""


@dataclass(eq=False)
class _Part:
    """`key` and `stamp` find its entries in the cache. One that is no part of a file has no `file`."""

    key: str
    stamp: Stamp
    outline: Outline
    file: DataFile | None = None
    groups: range | None = None


class IndexedInput(ABC):
    """Answers from the summaries of an input's parts, and makes those that the cache lacks."""

    def __init__(self, engine: Engine, cache: IndexCache, location: Location, reading: Reading) -> None:
        self._engine, self._cache, self._location, self._reading = engine, cache, location, reading
        self._id_search = IdSearch(self._id_tables, 1)

    @abstractmethod
    def open(self, engine: Engine, span: Span) -> SplitInput:
        """Returns the raw rows in `span`, and perhaps others."""

    def minutes(self, times: Span = Span(), arrivals: Span = Span()) -> Minutes:  # noqa: B008
        """Returns the minutes that have rows at these times, which arrived at those."""
        parts = [part for part in self._parts_in(times) if part.outline.arrivals.meets(arrivals)]
        found = (Minutes(*entry) for _, entry in self._entries(parts, "minutes"))
        own = (some.where(some.happened_in(times) & some.arrived_in(arrivals)) for some in found)
        return _in_steps(Minutes.total, own)

    def digest(self, found: Iterable[Minutes]) -> str:
        """Returns a digest of the rows of some minutes. It also changes with any faulty part."""
        return fingerprint(sum(int(some.digest.sum()) for some in found) % 2**64, self._faults())

    def activity(self, span: Span, now_ms: int) -> Activity:
        """Counts the rows of the minutes in `span` that have arrived by `now_ms`."""
        entries = self._entries(self._parts_in(span), "activity", now_ms)
        whole = _in_steps(Activity.total, filter(None, (activity_at(entry, now_ms) for _, entry in entries)))
        return whole.where(span.holds(whole.last_ms))

    def request_ids(self, span: Span) -> Ints:
        """Returns the sorted hashes of the request ids in the minutes of `span`."""
        minutes, parts = Span(*(end_ms // MINUTE_MS for end_ms in span)), self._parts_in(span)
        found = (ids[minutes.holds(columns()[0])] for ids, columns in self._id_tables(parts))
        return np.unique(np.concatenate([NO_INTS, *found]))

    def minutes_with(self, request_ids: Ints) -> Ints:
        """Returns the minutes, counted from 1970, in which one of these requests has a row."""
        return np.unique(self._id_search.rows_of(request_ids)[1])

    @abstractmethod
    def _parts_in(self, span: Span) -> list[_Part]:
        """Returns the parts that may have rows in the span."""

    @abstractmethod
    def _summarize(self, parts: Sequence[_Part], now_ms: int) -> Iterator[PartSummary]:
        """Reads the parts, and yields their summaries in order, once they are in the cache."""

    def _faults(self) -> list[str]:
        """Returns the stamp of each part that has bad rows of an unknown time."""
        return []

    def _id_tables(self, parts: Sequence[_Part] | None = None) -> Iterator[IdTable]:
        for part, (ids,) in self._entries(self._parts_in(Span()) if parts is None else parts, "ids"):
            yield ids, partial(lambda part: next(self._entries([part], "id rows"))[1], part)

    def _entries(
        self, parts: Sequence[_Part], kind: EntryKind, now_ms: int | None = None
    ) -> Iterator[tuple[_Part, Arrays]]:
        """Yields each part with its entry, in no set order. An activity is to be as of `now_ms`."""
        lacking = []
        for part in parts:
            entry = self._cache.get(f"{part.key} {kind}", part.stamp)
            if entry is None or (now_ms is not None and activity_at(entry, now_ms) is None):
                lacking.append(part)
            else:
                yield part, entry
        made = self._summarize(lacking, wall_clock_ms() if now_ms is None else now_ms)
        yield from ((part, summary[kind]) for part, summary in zip(lacking, made, strict=True))

    def _keep(self, part: _Part, summary: PartSummary) -> None:
        for kind, arrays in summary.items():
            self._cache.put(f"{part.key} {kind}", part.stamp, arrays)


class _IndexedFiles(IndexedInput):
    """Loose files, as they were first listed. An unchanged one is opened only to be read."""

    def open(self, engine: Engine, span: Span) -> SplitInput:
        """Also reads a part of each other layout, so that the columns are judged as they are in all files."""
        parts = [part for part in self._parts if part.outline.times.meets(span) or part.outline.is_faulty]
        layouts = {part.outline.layout for part in parts}
        others = {part.outline.layout: part for part in self._parts if part.outline.layout not in layouts}
        chosen = {*parts, *others.values()}
        files: dict[str, tuple[DataFile, list[int] | None]] = {}
        for part in filter(chosen.__contains__, self._parts):
            assert part.file is not None
            _, groups = files.setdefault(part.file.label, (part.file, None if part.groups is None else []))
            if groups is not None and part.outline.layout in layouts:
                groups += part.groups or ()
        spec = replace(self._reading.spec, span=Span() if self._faults() else span)
        splits = file_splits(list(files.values()), self._location, spec, engine.task_bytes)
        return split_input(engine, list(chain(*splits)), spec)

    def _faults(self) -> list[str]:
        return [part.stamp.text for part in self._parts if part.outline.is_faulty]

    def _parts_in(self, span: Span) -> list[_Part]:
        return [part for part in self._parts if part.outline.times.meets(span)]

    @cached_property
    def _parts(self) -> list[_Part]:
        files = list(chain(*self._reading.spec.file_groups(self._location.paths)))
        reading = fingerprint(self._reading.key, self._location.at())
        keys = [f"{reading} {file.place} {file.partitions}" for file in files]
        with ThreadPoolExecutor(_THREADS) as pool:
            found = list(pool.map(self._cut, files, keys))
        unknown, by_file = [], []
        for file, key, (stamp, cuts, _) in zip(files, keys, found, strict=True):
            anywhere = Outline(Span(), Span(), 0)
            by_file.append(
                [_Part(f"{key} {groups}", stamp, own or anywhere, file, groups) for groups, own in cuts]
            )
            unknown += [part for part in by_file[-1] if part.outline is anywhere]
        for part, (outline,) in self._entries(unknown, "outline"):
            part.outline = Outline.from_array(outline)
        for key, parts, (stamp, _, is_new) in zip(keys, by_file, found, strict=True):
            if is_new and all(part.stamp == stamp for part in parts):
                self._cache.put(
                    key, stamp, cuts_to_arrays([FileCut(one.groups, one.outline) for one in parts])
                )
        return [part for parts in by_file for part in parts]

    def _cut(self, file: DataFile, key: str) -> tuple[Stamp, list[FileCut], bool]:
        """Returns the file's stamp and parts, and whether the cache lacked them."""
        if (entry := self._cache.get(key, stamp := Stamp.of(file.place))) is not None:
            return stamp, cuts_from_arrays(entry), False
        return stamp, cut_file(file, self._location, self._reading.spec), True

    def _summarize(self, parts: Sequence[_Part], now_ms: int) -> Iterator[PartSummary]:
        location, reading = self._location, self._reading

        def task(_: int, part: _Part) -> list[PartSummary]:
            assert part.file is not None
            return [
                summarize(reading, read_cut(part.file, part.groups, location, reading.spec), now_ms, Span())
            ]

        for start in range(0, len(parts), _PARTS_AT_ONCE):
            some = parts[start : start + _PARTS_AT_ONCE]
            for part, summary in zip(some, self._engine.each(some, task, 1).notes(dict), strict=True):
                assert part.file is not None
                if Stamp.of(part.file.place).text != part.stamp.text:
                    # The job may have read other rows, so its days must match no later digest.
                    minutes = Minutes(*summary["minutes"])
                    summary["minutes"] = minutes._replace(digest=minutes.digest + secrets.randbits(62))
                    part.stamp = part.stamp._replace(is_settled=False)
                self._keep(part, summary)
                yield summary


class _ScannedTables(IndexedInput):
    """An input that has no stamps. Each span that is asked about is scanned, once in a run."""

    def __init__(
        self,
        engine: Engine,
        cache: IndexCache,
        location: Location,
        reading: Reading,
        given: object,
        pins: TablePins,
    ) -> None:
        super().__init__(engine, cache, location, reading)
        self._given, self._pins = given, pins
        self._scanned: list[_Part] = []
        self._covered: Span | None = None

    def open(self, engine: Engine, span: Span) -> SplitInput:
        spec = replace(self._reading.spec, span=span)
        return open_input(engine, self._given, self._location, spec, self._pins)

    def _parts_in(self, span: Span) -> list[_Part]:
        if span.is_empty:
            return []
        # Whole minutes are scanned, so that their digests do not depend on what was asked first.
        first_ms, last_ms = (
            span.first_ms // MINUTE_MS * MINUTE_MS,
            (span.last_ms // MINUTE_MS + 1) * MINUTE_MS - 1,
        )
        span, known = Span(max(first_ms, -FOREVER_MS), min(last_ms, FOREVER_MS)), self._covered
        more = (
            [Span(span.first_ms, known.first_ms - 1), Span(known.last_ms + 1, span.last_ms)]
            if known
            else [span]
        )
        self._scanned += [
            _Part(secrets.token_hex(8), Stamp("", is_settled=False), Outline(one, Span(), 0))
            for one in more
            if not one.is_empty
        ]
        self._covered = span.merged(known or span)
        return [part for part in self._scanned if part.outline.times.meets(span)]

    def _summarize(self, parts: Sequence[_Part], now_ms: int) -> Iterator[PartSummary]:
        for part in parts:
            task = partial(_summarize_split, self._reading, now_ms, span := part.outline.times)
            self._keep(
                part, summary := joined_summaries(self.open(self._engine, span).scan(task, 1).notes(dict))
            )
            yield summary


def indexed_input(
    engine: Engine, cache: IndexCache, given: object, location: Location, reading: Reading, pins: TablePins
) -> IndexedInput:
    """Returns the index of the location or, unless it is None, of the path or rows `given` in its place."""
    if isinstance(given, str | PathLike):
        location, given = location.at(fspath(given)), None
    if (
        given is not None
        or any(path.startswith(CATALOG) for path in location.paths)
        or pins.open(location)[0]
    ):
        return _ScannedTables(engine, cache, location, reading, given, pins)
    return _IndexedFiles(engine, cache, location, reading)


def _summarize_split(
    reading: Reading, now_ms: int, span: Span, _: int, batches: Iterator[RawBatch]
) -> list[PartSummary]:
    return [summarize(reading, batches, now_ms, span)]


def _in_steps(total: Callable[[Iterable[Total]], Total], parts: Iterable[Total]) -> Total:
    """Adds up the parts a few at a time, as there may be many for each minute."""
    whole, left = total([]), iter(parts)
    while some := list(islice(left, _PARTS_AT_ONCE)):
        whole = total([whole, *some])
    return whole
