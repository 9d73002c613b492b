"""The index of loose files. It cuts each into parts, which a job either reads or skips."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from skewless.feature_defs.plan import Location
from skewless.offline.engines import ScanSpec, Span, Split
from skewless.offline.index.cache import Stamp
from skewless.offline.index.inputs import PART_BYTES, UNKNOWN, Part, StampedInput, stated_outline
from skewless.offline.index.readings import number_of
from skewless.offline.index.summaries import Outline
from skewless.offline.inputs import FOOTER_THREADS, file_splits, group_times, row_group_runs
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers import LineRun, cut_lines, failing_to_read, format_of, read_footer
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Source, fingerprint

_OUTLINE_NUMBERS = len(UNKNOWN.to_array())


class _Cut(NamedTuple):
    """The `extent` of a part is a range of row groups, a run of lines, or None for the whole file."""

    extent: range | LineRun | None
    outline: Outline

    def to_array(self) -> Ints:
        extent = (self.extent.start, self.extent.stop) if isinstance(self.extent, range) else self.extent
        return np.array([*self.outline.to_array(), *(extent or ())], np.int64)

    @staticmethod
    def from_array(array: Ints) -> _Cut:
        ends = array[_OUTLINE_NUMBERS:].tolist()
        extent = None if not ends else range(*ends) if len(ends) == 2 else LineRun(*ends)
        return _Cut(extent, Outline.from_array(array))


@dataclass(eq=False)
class _FilePart(Part):
    """A run of lines has a stamp of its own bytes, so its entries outlive an append to the file."""

    file: DataFile
    file_stamp: Stamp
    extent: range | LineRun | None


class IndexedFiles(StampedInput[_FilePart]):
    """Holds the files as they were first listed. An unchanged one is opened only if its rows are needed."""

    @cached_property
    def _parts(self) -> list[_FilePart]:
        files = list(chain(*self._reading.spec.file_groups(self._location.paths)))
        reading = fingerprint(self._reading.key, self._location.at())
        keys = [f"{reading} {file.place} {file.partitions} {file.may_be_stray}" for file in files]
        with ThreadPoolExecutor(FOOTER_THREADS) as pool:
            found = list(pool.map(self._parts_of, files, keys))
        every = [part for parts, _ in found for part in parts]
        self._complete_outlines(every)
        for key, (parts, is_new) in zip(keys, found, strict=True):
            if is_new and all(part.stamp.is_settled for part in parts):
                cuts = [_Cut(part.extent, part.outline).to_array() for part in parts]
                self._cache.put(key, parts[0].file_stamp, cuts)
        return every

    def _parts_of(self, file: DataFile, key: str) -> tuple[list[_FilePart], bool]:
        """Returns the file's parts, and whether the cache lacked them."""
        entry = self._cache.get(key, stamp := Stamp.of(file.place))
        cuts = (
            _cut(file, self._location, self._reading.spec) if entry is None else map(_Cut.from_array, entry)
        )
        parts = []
        for extent, outline in cuts:
            own = Stamp(str(extent)) if isinstance(extent, LineRun) else stamp
            parts.append(_FilePart(f"{key} {extent and extent.start}", own, outline, file, stamp, extent))
        return parts, entry is None

    def _splits(self, parts: Sequence[_FilePart], spec: ScanSpec, task_bytes: int) -> list[Split]:
        files = []
        for file, own in groupby(parts, lambda part: part.file):
            extents = [part.extent for part in own if part.extent is not None]
            files.append((file, extents or None))
        return list(chain(*file_splits(files, self._location, spec, task_bytes)))

    def _has_changed(self, part: _FilePart) -> bool:
        return Stamp.of(part.file.place).text != part.file_stamp.text


def _cut(file: DataFile, location: Location, spec: ScanSpec) -> list[_Cut]:
    """Only Parquet's statistics give an outline without reading the rows."""
    with failing_to_read(file):
        if format_of(file, location) != "parquet":
            return [_Cut(run, UNKNOWN) for run in cut_lines(file, location, spec.paths)] or [
                _Cut(None, UNKNOWN)
            ]
        footer = read_footer(file)
    leaf, layout = spec.leaf, number_of(str(footer.schema.to_arrow_schema().remove_metadata()))
    assert leaf is not None
    times = _stated_times(footer, spec, leaf)
    arrivals = _stated_times(footer, spec, replace(leaf, time=leaf.arrival)) if leaf.arrival else None
    cuts = []
    for one in row_group_runs(footer, np.ones(footer.num_row_groups, np.bool_), spec, 0, PART_BYTES):
        if groups := one.run.groups:
            own = slice(groups.start, groups.stop)
            arrived = Span.covering(arrivals[own]) if arrivals else None
            cuts.append(
                _Cut(groups, stated_outline(leaf, Span.covering(times[own]), arrived, layout, one.rows))
            )
    return cuts or [_Cut(None, UNKNOWN)]


def _stated_times(footer: pq.FileMetaData, spec: ScanSpec, leaf: Source) -> list[Span]:
    timed = replace(spec, leaf=leaf, span=Span(0))
    first_ms, last_ms = group_times(footer, timed, timed.time_column)
    return list(map(Span, first_ms.tolist(), last_ms.tolist()))
