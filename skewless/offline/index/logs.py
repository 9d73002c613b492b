"""The index of a scene's stage logs: which runs of frames hold the records of some requests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skewless.files import Place
from skewless.offline.engines import FOREVER_MS, Engine, Span, concat_rows
from skewless.offline.index.cache import Arrays, IndexCache, Stamp
from skewless.offline.index.readings import hash_of
from skewless.offline.index.request_ids import IdSearch, IdTable
from skewless.offline.index.summaries import sorted_runs
from skewless.offline.lookup import LogPart, StateReader
from skewless.pipelines.columns import NO_INTS, STRING, Column, hash_text
from skewless.pipelines.formats.stage_logs import AuditRecords, RequestRecords, StageBatch
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import requests_of

RUN_BYTES = 64 << 10
"""The least size of a run of frames, which a job reads whole or not at all."""
_FILES_AT_ONCE = 16
_KINDS = ("outline", "ids", "id rows")
_NO_TIME = -FOREVER_MS


class _LogFile(NamedTuple):
    """`offsets` has the start of each run and the end of the last. `times` covers the file's requests."""

    place: Place
    stamp: Stamp
    offsets: Ints
    times: Span


class _LoggedRows(NamedTuple):
    """What is noted of each record. Only a request has a time, and an audit has no request id."""

    call: Ints
    request_id: Column
    run: Ints
    time_ms: Ints
    content: Ints


class LogIndex:
    """Holds the `files` as far as they were written when it was made."""

    def __init__(self, engine: Engine, cache: IndexCache, reader: StateReader, files: list[Place]) -> None:
        self._engine, self._cache, self._reader = engine, cache, reader
        stamps = {file: Stamp.of(file) for file in files}
        outlines = {file: cache.get(_key(file, "outline"), stamp) for file, stamp in stamps.items()}
        lacking = [file for file in files if outlines[file] is None]
        for start in range(0, len(lacking), _FILES_AT_ONCE):
            some = lacking[start : start + _FILES_AT_ONCE]
            for file, summary in zip(some, self._summarize(some, stamps), strict=True):
                outlines[file] = summary["outline"]
        self._files = [
            _LogFile(file, stamps[file], outline[0], Span(*outline[1].tolist()))
            for file, outline in outlines.items()
            if outline is not None
        ]
        self._search = IdSearch(self._id_tables, 4)

    def request_ids(self, span: Span) -> Ints:
        """Returns the sorted hashes of the ids of the requests in `span`."""
        files = (file for file in self._files if file.times.meets(span))
        found = (self._entry(file, "ids")[0][span.holds(self._entry(file, "id rows")[1])] for file in files)
        return np.unique(np.concatenate([NO_INTS, *found]))

    def parts_with(self, request_ids: Ints) -> list[LogPart]:
        """Returns the runs that hold records of these requests. Neighbouring runs make one part."""
        ids, runs, _, _, numbers = self._search.rows_of(request_ids)
        order, _ = sorted_runs(numbers, runs)
        is_apart = (np.diff(numbers[order]) != 0) | (np.diff(runs[order]) > 1)
        parts = []
        for rows in np.split(order, np.flatnonzero(is_apart) + 1) if len(order) else ():
            file = self._files[numbers[rows[0]]]
            start, stop = file.offsets[[runs[rows[0]], runs[rows[-1]] + 1]].tolist()
            parts.append(LogPart(file.place, stop - start, range(start, stop), np.unique(ids[rows])))
        return parts

    def record(self, request_ids: Ints, span: Span, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
        """Describes the records of these requests, for a day's manifest.

        If `gc` has freed some of those that the `earlier` record describes, the result says that they are
        `lost`. An empty one comes from a release that kept none, so only the logs' age can tell.
        """
        _, _, _, content, numbers = self._search.rows_of(request_ids)
        names = [self._files[number].place.name for number in np.unique(numbers)]
        found = {"digest": f"{int(content.sum()) % 2**64:016x}", "files": names}
        if earlier is None:
            return found
        if earlier:
            is_lost = not {file.place.name for file in self._files}.issuperset(earlier["files"])
        else:
            is_lost = all(file.times.first_ms > span.first_ms for file in self._files)
        return found | {"lost": is_lost}

    def _id_tables(self) -> Iterator[IdTable]:
        for number, file in enumerate(self._files):
            yield self._entry(file, "ids")[0], partial(self._id_rows, number)

    def _id_rows(self, number: int) -> Arrays:
        """Returns the run, time, content and file of each of a file's ids."""
        columns = self._entry(self._files[number], "id rows")
        return [*columns, np.full(len(columns[0]), number)]

    def _entry(self, file: _LogFile, kind: str) -> Arrays:
        if (entry := self._cache.get(_key(file.place, kind), file.stamp)) is not None:
            return entry
        return self._summarize([file.place], {file.place: file.stamp}, int(file.offsets[-1]))[0][kind]

    def _summarize(
        self, files: list[Place], stamps: Mapping[Place, Stamp], end: int | None = None
    ) -> list[dict[str, Arrays]]:
        reader = self._reader
        summaries = self._engine.each(files, lambda _, file: [_summary_of(reader, file, end)], 1).notes(dict)
        for file, summary in zip(files, summaries, strict=True):
            for kind in _KINDS:
                self._cache.put(_key(file, kind), stamps[file], summary[kind])
        return summaries


def _key(file: Place, kind: str) -> str:
    return f"log {file} {kind}"


def _summary_of(reader: StateReader, file: Place, end: int | None) -> dict[str, Arrays]:
    offsets, last = [0], 0
    noted = [_LoggedRows(NO_INTS, Column.nulls(STRING, 0), NO_INTS, NO_INTS, NO_INTS)]
    for batch, frame_end in reader.log_frames(file, None if end is None else range(end)):
        if last - offsets[-1] >= RUN_BYTES:
            offsets.append(last)
        noted.append(_noted(batch, len(offsets) - 1))
        last = frame_end
    call, request_id, run, time_ms, content = concat_rows(noted)
    # An audit is written together with the request or the win of its call.
    named = np.flatnonzero(request_id.valid)
    ids = np.append(hash_text(request_id)[named], 0)[requests_of(call, call[named])]
    order, starts = sorted_runs(ids, run, time_ms)
    firsts = order[starts]
    return {
        "outline": [np.array([*offsets, last]), np.array(Span.of(time_ms[time_ms != _NO_TIME]))],
        "ids": [ids[firsts]],
        "id rows": [run[firsts], time_ms[firsts], np.add.reduceat(hash_of(call, content)[order], starts)],
    }


def _noted(batch: StageBatch, run: int) -> _LoggedRows:
    records = batch.records
    runs, no_times = np.full(len(records.call), run), np.full(len(records.call), _NO_TIME)
    if isinstance(records, RequestRecords):
        return _LoggedRows(records.call, records.request_id, runs, records.time_ms, records.pin)
    if isinstance(records, AuditRecords):
        return _LoggedRows(records.call, Column.nulls(STRING, len(runs)), runs, no_times, records.index)
    content = records.index + records.digest.values * records.digest.valid
    return _LoggedRows(records.call, records.request_id, runs, no_times, content)
