"""The index of one input: which of its parts a job has to read, and what they hold."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan import Location
from skewless.offline.engines import Engine, ScanSpec, Span, Split, SplitInput
from skewless.offline.index.cache import Arrays, IndexCache, Stamp
from skewless.offline.index.readings import Reading
from skewless.offline.index.request_ids import IdSearch, IdTable
from skewless.offline.index.retention import retention_record
from skewless.offline.index.summaries import (
    EntryKind,
    Minutes,
    Outline,
    PartSummary,
    activity_at,
    summarize,
)
from skewless.offline.inputs import split_input
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.intake.values import YEAR_1971_MS
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.completeness import MINUTE_MS, Activity
from skewless.pipelines.specs import Source, fingerprint

Total = TypeVar("Total")
SomePart = TypeVar("SomePart", bound="Part")

PART_BYTES = 32 << 20
"""The work that a part is sized for. Larger parts would make a day read more of its neighbours."""
UNKNOWN = Outline(Span(), Span(), 0)
_PARTS_AT_ONCE = 64
"""So many summaries are on the driver at a time."""


@dataclass(eq=False)
class Part:
    """Rows that a job either reads or skips. `key` and `stamp` find their entries in the cache."""

    key: str
    stamp: Stamp
    outline: Outline


class IndexedInput(ABC, Generic[SomePart]):
    """Answers from the summaries of an input's parts, and makes those that the cache lacks."""

    def __init__(self, engine: Engine, cache: IndexCache, location: Location, reading: Reading) -> None:
        self._engine, self._cache, self._location, self._reading = engine, cache, location, reading
        self._id_search = IdSearch(self._id_tables, 1)

    @abstractmethod
    def open(self, engine: Engine, span: Span) -> SplitInput:
        """Returns the raw rows in `span`, and perhaps others."""

    @property
    def rows(self) -> int:
        """About how many good rows the whole input has, as far as that is known."""
        return 0

    def minutes(self, times: Span = Span(), arrivals: Span = Span()) -> Minutes:  # noqa: B008
        """Returns the minutes that have rows at these times, which arrived at those."""
        parts = [part for part in self._parts_in(times) if part.outline.arrivals.meets(arrivals)]
        found = (Minutes(*entry) for _, entry in self._entries(parts, "minutes"))
        own = (some.where(some.happened_in(times) & some.arrived_in(arrivals)) for some in found)
        return _in_steps(Minutes.total, own)

    def digest(self, found: Iterable[Minutes], rivals: Iterable[Minutes] = ()) -> str:
        """Returns a digest of the rows `found`, of the ids of their `rivals`, and of any faulty part."""
        sums = [*(some.digest.sum() for some in found), *(some.id_digest.sum() for some in rivals)]
        return fingerprint(sum(map(int, sums)) % 2**64, self._faults())

    def record(
        self,
        span: Span,
        found: Sequence[Minutes],
        rivals: Sequence[Minutes],
        earlier: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        """Describes the rows `found` in `span` for a day's manifest. Any `rivals` include those rows."""
        leaf = self._reading.spec.leaf
        assert leaf is not None
        oldest = retention_record(leaf, span, rivals or found, self.minutes, earlier)
        return {"digest": self.digest(found, rivals), **oldest}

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
    def _parts_in(self, span: Span) -> list[SomePart]:
        """Returns the parts that may have rows in the span."""

    @abstractmethod
    def _summarize(self, parts: Sequence[SomePart], now_ms: int) -> Iterator[PartSummary]:
        """Reads the parts, and yields their summaries in order, once they are in the cache."""

    def _faults(self) -> list[str]:
        """Returns the stamp of each part that has bad rows of an unknown time."""
        return []

    def _id_tables(self, parts: Sequence[SomePart] | None = None) -> Iterator[IdTable]:
        for part, (ids,) in self._entries(self._parts_in(Span()) if parts is None else parts, "ids"):
            yield ids, partial(lambda part: next(self._entries([part], "id rows"))[1], part)

    def _entries(
        self, parts: Sequence[SomePart], kind: EntryKind, now_ms: int | None = None
    ) -> Iterator[tuple[SomePart, Arrays]]:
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

    def _keep(self, part: SomePart, summary: PartSummary) -> None:
        for kind, arrays in summary.items():
            self._cache.put(f"{part.key} {kind}", part.stamp, arrays)


class StampedInput(IndexedInput[SomePart]):
    """An input whose parts can all be listed, each with a stamp."""

    def open(self, engine: Engine, span: Span) -> SplitInput:
        """Also reads a part of each other layout, so that the columns are judged as they are in all files."""
        chosen = {part for part in self._parts if part.outline.times.meets(span)}
        chosen.update(self._doubtful_parts)
        layouts = {part.outline.layout for part in chosen}
        chosen.update(
            {one.outline.layout: one for one in self._parts if one.outline.layout not in layouts}.values()
        )
        spec = replace(self._reading.spec, span=Span() if self._faults() else span)
        splits = self._splits([part for part in self._parts if part in chosen], spec, engine.task_bytes)
        return split_input(engine, splits, spec)

    @property
    def rows(self) -> int:
        return sum(part.outline.rows for part in self._parts)

    @property
    @abstractmethod
    def _parts(self) -> list[SomePart]: ...

    @abstractmethod
    def _splits(self, parts: Sequence[SomePart], spec: ScanSpec, task_bytes: int) -> list[Split]:
        """Returns what reads these parts, which are in the order of `_parts`."""

    def _has_changed(self, part: SomePart) -> bool:
        """Whether the part is no longer what it was when it was listed."""
        return False

    def _faults(self) -> list[str]:
        return [part.stamp.text for part in self._doubtful_parts]

    @cached_property
    def _doubtful_parts(self) -> list[SomePart]:
        """The parts that every job reads: faulty ones, and those that may be in the wrong unit."""
        has_real_times = any(part.outline.times.last_ms >= YEAR_1971_MS for part in self._parts)
        return [
            part
            for part in self._parts
            if part.outline.is_faulty or (has_real_times and 0 < part.outline.times.last_ms < YEAR_1971_MS)
        ]

    def _parts_in(self, span: Span) -> list[SomePart]:
        return [part for part in self._parts if part.outline.times.meets(span)]

    def _complete_outlines(self, parts: Sequence[SomePart]) -> None:
        for part, (outline,) in self._entries([one for one in parts if one.outline == UNKNOWN], "outline"):
            part.outline = Outline.from_array(outline)

    def _summarize(self, parts: Sequence[SomePart], now_ms: int) -> Iterator[PartSummary]:
        reading = self._reading

        def task(_: int, splits: list[Split]) -> list[PartSummary]:
            return [summarize(reading, (batch for split in splits for batch in split.read()), now_ms, Span())]

        for start in range(0, len(parts), _PARTS_AT_ONCE):
            some = parts[start : start + _PARTS_AT_ONCE]
            splits = [self._splits([part], reading.spec, PART_BYTES) for part in some]
            for part, summary in zip(some, self._engine.each(splits, task, 1).notes(dict), strict=True):
                if self._has_changed(part):
                    # The job may have read other rows, so its days must match no later digest.
                    minutes = Minutes(*summary["minutes"])
                    summary["minutes"] = minutes._replace(digest=minutes.digest + secrets.randbits(62))
                    part.stamp = part.stamp._replace(is_settled=False)
                self._keep(part, summary)
                yield summary


def stated_outline(
    leaf: Source, times: Span, arrivals: Span | None = None, layout: int = 0, rows: int = 0
) -> Outline:
    """Returns the outline that statistics give. Times in 1970 may be in a wrong unit, as rows can tell."""
    arrivals = (
        arrivals if leaf.arrival else Span(times.first_ms + leaf.delay_ms, times.last_ms + leaf.delay_ms)
    )
    if arrivals is None or min(times.first_ms, arrivals.first_ms) < YEAR_1971_MS:
        return UNKNOWN
    return Outline(times, arrivals, layout, rows)


def _in_steps(total: Callable[[Iterable[Total]], Total], parts: Iterable[Total]) -> Total:
    """Adds up the parts a few at a time, as there may be many for each minute."""
    whole, left = total([]), iter(parts)
    while some := list(islice(left, _PARTS_AT_ONCE)):
        whole = total([whole, *some])
    return whole
