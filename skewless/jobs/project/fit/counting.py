"""A fit's summary from values in many parts. Neither the driver nor any task holds all distinct values.

Counts meet by ranges of value. Once it is known what the other ranges hold, each keeps only what is learned.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.offline.engines import (
    Emitted,
    Engine,
    Part,
    Sample,
    Shuffle,
    carrier,
    even_cuts,
    hashed_parts,
    ints_of,
    sample_rows,
    scatter,
)
from skewless.pipelines.columns import Column, from_arrow, offsets_of, ranked, stable_order
from skewless.pipelines.execution import (
    Fit,
    FitSummary,
    ValueCounts,
    count_values,
    merge_counts,
    merge_summaries,
    summarize_counts,
)
from skewless.pipelines.jit import Ints

_TAG = "counts"


class _Spectrum(NamedTuple):
    """How many of a range's `values` occur each number of `times`."""

    times: Ints
    values: Ints


def counted(fit: Fit, values: Column, parts: int) -> Emitted:
    """What a task emits for `summary_of`."""
    counts = count_values(values)
    if fit.kind == "scale":
        return [summarize_counts(fit, counts)]
    sample = sample_rows({_TAG: counts.values}, counts.counts, len(values))
    return [sample, *scatter(_table(counts), hashed_parts([counts.values], parts), _TAG)]


def summary_of(engine: Engine, fit: Fit, shuffles: Sequence[Shuffle]) -> FitSummary:
    if samples := [sample for shuffle in shuffles for sample in shuffle.notes(Sample)]:
        shuffles = [_by_ranges(engine, fit, shuffles, samples)]
    nothing = summarize_counts(fit, _no_counts(fit))
    return merge_summaries([nothing, *(note for shuffle in shuffles for note in shuffle.notes(FitSummary))])


def _by_ranges(engine: Engine, fit: Fit, shuffles: Sequence[Shuffle], samples: Sequence[Sample]) -> Shuffle:
    parts = shuffles[0].parts
    ranks, distinct = ranked(Column.concat([sample.columns[_TAG] for sample in samples]))
    cuts = distinct.take(even_cuts(ranks, np.concatenate([sample.weights for sample in samples]), parts))
    ranges = [engine.step(shuffles, partial(_send_by_range, fit, cuts), parts)]
    spectra = engine.step(ranges, partial(_spectrum, fit), 1).notes(_Spectrum)
    starts = offsets_of(np.array([times @ values for times, values in spectra])).tolist()
    sizes = _shares(spectra, fit.max_size).tolist()

    def summarize(part: Part) -> Emitted:
        own, above = replace(fit, max_size=sizes[part.number]), starts[-1] - starts[part.number + 1]
        return [summarize_counts(own, _counts_in(fit, part), starts[part.number], above)]

    return engine.step(ranges, summarize, 1)


def _send_by_range(fit: Fit, cuts: Column, part: Part) -> Emitted:
    counts = _counts_in(fit, part)
    ranks, _ = ranked(Column.concat([cuts, counts.values]))
    return scatter(_table(counts), ranks[: len(cuts)].searchsorted(ranks[len(cuts) :], "right"), _TAG)


def _spectrum(fit: Fit, part: Part) -> Emitted:
    return [_Spectrum(*np.unique(_counts_in(fit, part).counts, return_counts=True))]


def _shares(spectra: Sequence[_Spectrum], size: int) -> Ints:
    """How many of the `size` most frequent values each range has. Of equals, the lesser come first."""
    times, values = map(np.concatenate, zip(*spectra, strict=True))
    owners, order = np.arange(len(spectra)).repeat([len(s.times) for s in spectra]), stable_order(-times)
    shares = np.zeros(len(spectra), np.int64)
    np.add.at(shares, owners[order], np.diff(offsets_of(values[order]).clip(max=size)))
    return shares


def _table(counts: ValueCounts) -> pa.Table:
    return carrier({}, values=counts.values, counts=counts.counts)


def _counts_in(fit: Fit, part: Part) -> ValueCounts:
    if (table := part.table(_TAG)) is None:
        return _no_counts(fit)
    return merge_counts([ValueCounts(from_arrow(table["values"]), ints_of(table, "counts"))])


def _no_counts(fit: Fit) -> ValueCounts:
    return count_values(Column.nulls(fit.of.type, 0))
