"""Cuts an input file into parts, each of which a job either reads or skips."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from skewless.feature_defs.plan import Location
from skewless.offline.engines import ScanSpec, Span, file_splits, group_times, row_group_runs
from skewless.offline.index.cache import Arrays
from skewless.offline.index.readings import number_of
from skewless.offline.index.summaries import Outline
from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers import failing_to_read, format_of, read_footer
from skewless.pipelines.intake import RawBatch
from skewless.pipelines.intake.values import YEAR_1971_MS
from skewless.pipelines.specs import Source

PART_BYTES = 32 << 20
"""The work that a part is sized for. Larger parts would make a day read more of its neighbours."""


class FileCut(NamedTuple):
    """Some of a file's row `groups`, or with None all of it. Its `outline` may not be known yet."""

    groups: range | None
    outline: Outline | None


def cut_file(file: DataFile, location: Location, spec: ScanSpec) -> list[FileCut]:
    """Only Parquet's statistics give an outline without reading the rows."""
    with failing_to_read(file):
        if format_of(file, location) != "parquet":
            return [FileCut(None, None)]
        footer = read_footer(file)
    runs = row_group_runs(footer, np.ones(footer.num_row_groups, np.bool_), spec, 0, PART_BYTES)
    leaf, layout = spec.leaf, number_of(str(footer.schema.to_arrow_schema().remove_metadata()))
    assert leaf is not None
    times = _stated_times(footer, spec, leaf)
    if leaf.arrival is not None:
        arrivals = _stated_times(footer, spec, replace(leaf, time=leaf.arrival))
    else:
        arrivals = times and [Span(*(end_ms + leaf.delay_ms for end_ms in span)) for span in times]

    def outline(groups: range | None) -> Outline | None:
        if not (groups and times and arrivals):
            return None
        own = slice(groups.start, groups.stop)
        return Outline(Span.covering(times[own]), Span.covering(arrivals[own]), layout)

    return [FileCut(one.run.groups, outline(one.run.groups)) for one in runs]


def read_cut(file: DataFile, groups: range | None, location: Location, spec: ScanSpec) -> Iterator[RawBatch]:
    for split in file_splits([(file, groups)], location, spec, PART_BYTES)[0]:
        yield from split.read()


def cuts_to_arrays(cuts: list[FileCut]) -> Arrays:
    """All outlines must be known."""
    ends = ((-1, -1) if groups is None else (groups.start, groups.stop) for groups, _ in cuts)
    return [
        np.append(own, cut.outline.to_array()) for own, cut in zip(ends, cuts, strict=True) if cut.outline
    ]


def cuts_from_arrays(arrays: Arrays) -> list[FileCut]:
    return [FileCut(None if own[0] < 0 else range(*own[:2]), Outline.from_array(own[2:])) for own in arrays]


def _stated_times(footer: pq.FileMetaData, spec: ScanSpec, leaf: Source) -> list[Span] | None:
    """Returns each row group's times. Those in 1970 may be in a wrong unit, so only the rows can tell."""
    timed = replace(spec, leaf=leaf, span=Span(0))
    first_ms, last_ms = group_times(footer, timed, timed.time_column)
    return list(map(Span, first_ms.tolist(), last_ms.tolist())) if (first_ms >= YEAR_1971_MS).all() else None
