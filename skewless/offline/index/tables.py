"""The index of an input that is not loose files: a lake table, a database's, or rows in memory."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike, fspath
from typing import Any

from skewless.feature_defs.plan import Location
from skewless.offline.engines import FOREVER_MS, Engine, ScanSpec, Span, Split, SplitInput
from skewless.offline.index.cache import IndexCache, Stamp
from skewless.offline.index.files import IndexedFiles
from skewless.offline.index.inputs import IndexedInput, Part, StampedInput, stated_outline
from skewless.offline.index.readings import Reading
from skewless.offline.index.summaries import Outline, PartSummary, joined_summaries, summarize
from skewless.offline.inputs import LakeTable, TablePins, open_input
from skewless.offline.io.lake import LakeFile
from skewless.offline.io.listing import CATALOG
from skewless.pipelines.intake import RawBatch
from skewless.pipelines.joins.completeness import MINUTE_MS


@dataclass(eq=False)
class _LakePart(Part):
    file: LakeFile


class _IndexedLake(StampedInput[_LakePart]):
    """Has a part for each data file. A file never changes, but the rows that are deleted from it may."""

    def __init__(
        self, engine: Engine, cache: IndexCache, location: Location, reading: Reading, table: LakeTable
    ) -> None:
        super().__init__(engine, cache, location, reading)
        self._table = table

    @cached_property
    def _parts(self) -> list[_LakePart]:
        table, spec = self._table, replace(self._reading.spec, span=Span(0))
        assert spec.leaf is not None
        parts = [
            _LakePart(
                f"{self._reading.key} {table.version['table']} {file.key}",
                Stamp(stamp),
                stated_outline(spec.leaf, times),
                file,
            )
            for file, stamp, times in table.described_files(spec)
        ]
        self._complete_outlines(parts)
        return parts

    def _splits(self, parts: Sequence[_LakePart], spec: ScanSpec, task_bytes: int) -> list[Split]:
        return self._table.splits_of([part.file for part in parts], spec, task_bytes)


class _ScannedTables(IndexedInput[Part]):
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
        self._scanned: list[Part] = []
        self._covered: Span | None = None

    def open(self, engine: Engine, span: Span) -> SplitInput:
        spec = replace(self._reading.spec, span=span)
        return open_input(engine, self._given, self._location, spec, self._pins)

    def _parts_in(self, span: Span) -> list[Part]:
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
            Part(secrets.token_hex(8), Stamp("", is_settled=False), Outline(one, Span(), 0))
            for one in more
            if not one.is_empty
        ]
        self._covered = span.merged(known or span)
        return [part for part in self._scanned if part.outline.times.meets(span)]

    def _summarize(self, parts: Sequence[Part], now_ms: int) -> Iterator[PartSummary]:
        for part in parts:
            task = partial(_summarize_split, self._reading, now_ms, span := part.outline.times)
            self._keep(
                part, summary := joined_summaries(self.open(self._engine, span).scan(task, 1).notes(dict))
            )
            yield summary


def indexed_input(
    engine: Engine, cache: IndexCache, given: object, location: Location, reading: Reading, pins: TablePins
) -> IndexedInput[Any]:
    """Returns the index of the location or, unless it is None, of the path or rows `given` in its place."""
    if isinstance(given, str | PathLike):
        location, given = location.at(fspath(given)), None
    if given is None and not any(path.startswith(CATALOG) for path in location.paths):
        tables, loose = pins.open(location)
        if not tables:
            return IndexedFiles(engine, cache, location, reading)
        if len(tables) == 1 and isinstance(tables[0], LakeTable) and not loose.paths:
            return _IndexedLake(engine, cache, location, reading, tables[0])
    return _ScannedTables(engine, cache, location, reading, given, pins)


def _summarize_split(
    reading: Reading, now_ms: int, span: Span, _: int, batches: Iterator[RawBatch]
) -> list[PartSummary]:
    return [summarize(reading, batches, now_ms, span)]
