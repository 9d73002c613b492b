"""Scans a source of snapshots as the changes between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from skewless.offline.engines import Emitted, Engine, Partitioned, ScanSpec, Shuffle, Span, work_bytes
from skewless.offline.lookup.scans import RowSender, ScanWriter, SourceScan
from skewless.offline.snapshots import (
    Opener,
    RunCollector,
    SnapshotsSeen,
    changes_of,
    choose_snapshots,
)
from skewless.pipelines.intake import RawBatch
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.specs import Source, SourceRows

_HELD_SHARE = 2
"""A task holds runs of up to this fraction of its memory, beside the batch that it is reading."""


class SnapshotScanner:
    """Reads the snapshots that requests at the times of `spec.span` can see."""

    def __init__(
        self, engine: Engine, leaf: Source, open_rows: Opener, spec: ScanSpec, max_shrink: float
    ) -> None:
        self._engine, self._leaf, self._requests = engine, leaf, spec.span
        self._snapshots, self._input, self.warnings = choose_snapshots(leaf, open_rows, spec, max_shrink)
        self._time_ms = np.array([one.time_ms for one in self._snapshots], np.int64)

    def read(self, type_rows: Callable[[RowSender, int, Iterator[RawBatch]], Emitted]) -> Shuffle:
        """Runs `type_rows` on each split, and shuffles the runs of the rows that it sends."""
        partitions = self._engine.partitions_for(self._input.rows * work_bytes(self._leaf.types.values()))
        limit_bytes = self._engine.task_bytes // _HELD_SHARE
        new_collector = partial(RunCollector, self._leaf, self._time_ms, partitions, limit_bytes)

        def task(split: int, batches: Iterator[RawBatch]) -> Emitted:
            yield from type_rows(collector := new_collector(), split, batches)
            yield from collector.flush()

        return self._input.scan(task, partitions)

    def finish(self, collected: Shuffle, sampled: frozenset[str]) -> SourceScan:
        """Returns the changes, given what `read` returned."""
        leaf, seen = (
            self._leaf,
            {number for note in collected.notes(SnapshotsSeen) for number in note.numbers},
        )
        if emptied := [one for number, one in enumerate(self._snapshots) if one.rows and number not in seen]:
            self.warnings.append(
                f"source {leaf.name!r}: no row is kept of the snapshot of {iso_time(emptied[-1].time_ms)}, "
                "so no key has a row while it is in force"
            )
        arrival_ms = np.array([one.arrival_ms for one in self._snapshots], np.int64)
        changes = changes_of(self._engine, leaf, collected, self._time_ms, arrival_ms)
        return replace(scan_of(leaf, [changes], sampled), span=self._requests, snapshots=self._snapshots)


def scan_of(
    leaf: Source, parts: Sequence[Partitioned[SourceRows]], sampled: frozenset[str] = frozenset()
) -> SourceScan:
    """Stores the rows of the parts as one scan."""
    partitions = max(part.partitions for part in parts)
    writer = ScanWriter.of(leaf, Span(), Span(), sampled, partitions)
    return writer.finish(parts[0].engine, *(part.shuffle(writer.send, partitions) for part in parts))
