"""Finds the snapshots that a source has in a range of time, by reading only its time and arrival columns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError
from skewless.offline.engines import Emitted, ScanSpec, Span, SplitInput, work_bytes
from skewless.offline.snapshots.exports import Exports, clock_of
from skewless.offline.snapshots.half_written import Export
from skewless.pipelines.columns import Column, first_rows, group_codes
from skewless.pipelines.intake import RawBatch, paths_read, type_batch
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.specs import Source

Opener = Callable[[ScanSpec], SplitInput]
"""Opens the source's rows, wherever they are."""

_MOST_SNAPSHOTS, _FEW_SNAPSHOTS = 100_000, 100
_MINUTE_MS = 60_000


@dataclass(eq=False)
class Snapshot:
    """One snapshot. It arrives with the last of its rows, which are counted before `where` is applied.

    `origins` are the labels of the files that hold it, and `exports` the exports of those files.
    `is_oldest` means that the survey found none before it.
    """

    time_ms: int
    arrival_ms: int
    rows: int = 0
    origins: set[str] = field(default_factory=set)
    exports: set[Export] = field(default_factory=set)
    is_oldest: bool = False

    @property
    def label(self) -> str:
        return f"that of {iso_time(self.time_ms)}"

    @property
    def is_marked_whole(self) -> bool:
        return bool(self.exports) and all(export.is_marked_whole for export in self.exports)

    @property
    def usable_from_ms(self) -> int:
        """The time of the first request that can see it."""
        return max(self.time_ms, self.arrival_ms)


class Survey(NamedTuple):
    """The snapshots in order of time, and the labels of the files with rows whose time cannot be read."""

    snapshots: list[Snapshot]
    faulty_origins: set[str]


class _Counted(NamedTuple):
    """A task's note on one batch. `times` has each distinct time, with its last arrival and its rows."""

    origin: str
    is_empty: bool
    is_faulty: bool
    times: list[tuple[int, int, int]]


def survey(leaf: Source, open_rows: Opener, exports: Exports, window: Span) -> Survey:
    """Lists the snapshots in the window. Raises `InputError` if the times cannot be those of snapshots."""
    clock, choose_files = clock_of(leaf), partial(exports.within, window)
    row_bytes = work_bytes(clock.types.values())
    given = open_rows(
        ScanSpec(paths_read(clock), row_bytes, leaf=clock, span=window, choose_files=choose_files)
    )
    notes = given.scan(partial(_count, clock, window), 1).notes(_Counted)
    found: dict[int, Snapshot] = {}
    for note in notes:
        export, times = exports.finished.get(note.origin), note.times
        if note.is_empty and export and export.time_ms is not None:  # Only its folder gives its time.
            times = [(export.time_ms, export.time_ms + leaf.delay_ms, 0)]
        for time_ms, arrival_ms, rows in times:
            snapshot = found.setdefault(time_ms, Snapshot(time_ms, arrival_ms))
            snapshot.arrival_ms, snapshot.rows = max(snapshot.arrival_ms, arrival_ms), snapshot.rows + rows
            snapshot.origins.add(note.origin)
            snapshot.exports.update([export] if export else [])
    snapshots = [found[time_ms] for time_ms in sorted(found)]
    if snapshots:
        snapshots[0].is_oldest = True
    _check_times(leaf, snapshots)
    return Survey(snapshots, {note.origin for note in notes if note.is_faulty})


def _count(clock: Source, window: Span, _: int, batches: Iterator[RawBatch]) -> Emitted:
    for batch in batches:
        typed = type_batch(clock, batch)
        codes, count = group_codes([Column.ints(typed.rows.time_ms)])
        if count > _MOST_SNAPSHOTS:
            raise _times_of_rows(clock, f"{batch.origin} has {count:,} different times")
        firsts = first_rows(codes, count)
        time_ms, arrival_ms = typed.rows.time_ms[firsts], typed.rows.arrival_ms[firsts]
        if clock.arrival:
            np.maximum.at(arrival_ms, codes, typed.rows.arrival_ms)
        times = np.stack([time_ms, arrival_ms, np.bincount(codes, minlength=count)], 1)[window.holds(time_ms)]
        yield _Counted(batch.origin, not typed.wanted, typed.bad_count > 0, times.tolist())


def _check_times(leaf: Source, snapshots: Sequence[Snapshot]) -> None:
    """Raises if `time` seems to be each row's own, such as `updated_at`, and not that of its snapshot."""
    is_keyed = leaf.snapshots is not None and any(leaf.snapshots.keys)
    if is_keyed and len(snapshots) > _FEW_SNAPSHOTS and np.median([one.rows for one in snapshots]) < 2:
        raise _times_of_rows(leaf, "most of its snapshots would have a single row")
    held: dict[Export, list[Snapshot]] = defaultdict(list)
    for snapshot in snapshots:
        for export in snapshot.exports:
            held[export].append(snapshot)
    for export in sorted(held, key=lambda export: export.label):
        for earlier, later in pairwise(held[export]):
            if later.time_ms - earlier.time_ms < _MINUTE_MS or len(earlier.exports | later.exports) > 1:
                times = f"{iso_time(earlier.time_ms)} and of {iso_time(later.time_ms)}"
                raise _times_of_rows(leaf, f"{export.label} has rows of {times}")


def _times_of_rows(leaf: Source, sign: str) -> InputError:
    return InputError(
        f"source {leaf.name!r}: {sign}. With `kind: snapshots`, `time` is the time of a whole snapshot, such "
        "as its `dt=` folder. If each row is a change with a time of its own, write `kind: changelog`"
    )
