"""Reduces a transform's values to the summary that it is learned from. No task holds all distinct values.

1. Each partition counts its values, and sends the counts on by a hash of the value.
2. The merged counts are sent on by ranges of value, which the driver cuts from a sample.
3. Each range reports how often its values occur. Knowing the others, each then keeps only what is learned.

A scale needs only sums, and one partition has nobody to ask, so those end sooner.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import (
    Emitted,
    Engine,
    Partitioned,
    RowSample,
    Shuffle,
    TaskInput,
    add_up,
    concat_rows,
    even_cuts,
    hash_partitions,
    scatter,
)
from skewless.offline.lookup import LookupCounts
from skewless.pipelines.columns import Column, offsets_of, ranked, stable_order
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
    """Says how many of a range's `values` occur each number of `times`."""

    times: Ints
    values: Ints


def summarize_values(
    fit: Fit, values: Sequence[Partitioned[tuple[Column, LookupCounts]]]
) -> tuple[FitSummary, LookupCounts]:
    """Returns the summary of all `values`, and the total of the lookups that came with them."""
    engine, partitions = values[0].engine, max(one.partitions for one in values)
    counted = [one.map(lambda own: (count_values(own[0]), own[1])) for one in values]
    shuffles = [one.run(partial(_send_by_hash, fit, partitions), partitions) for one in counted]
    lookups = add_up(note for shuffle in shuffles for note in shuffle.notes(LookupCounts))
    if fit.kind != "scale" and partitions == 1:
        shuffles = [engine.step(shuffles, lambda inputs: [summarize_counts(fit, _counts_in(fit, inputs))], 1)]
    elif fit.kind != "scale":
        shuffles = [_by_ranges(engine, fit, shuffles)]
    return merge_summaries([note for shuffle in shuffles for note in shuffle.notes(FitSummary)]), lookups


def _send_by_hash(fit: Fit, partitions: int, number: int, own: tuple[ValueCounts, LookupCounts]) -> Emitted:
    counts, lookups = own
    if fit.kind == "scale":
        return [lookups, summarize_counts(fit, counts)]
    sample = RowSample.of(counts.values, counts.counts, number)
    return [lookups, sample, *scatter(counts, hash_partitions([counts.values], partitions), _TAG)]


def _by_ranges(engine: Engine, fit: Fit, shuffles: Sequence[Shuffle]) -> Shuffle:
    partitions = shuffles[0].partitions
    sample = concat_rows([sample for shuffle in shuffles for sample in shuffle.notes(RowSample)])
    ranks, distinct = ranked(sample.keys)
    cuts = distinct.take(even_cuts(ranks, sample.weights, partitions))
    ranges = [engine.step(shuffles, partial(_send_by_range, fit, cuts), partitions)]
    spectra = engine.step(ranges, partial(_spectrum, fit), 1).notes(_Spectrum)
    starts = offsets_of(np.array([times @ values for times, values in spectra])).tolist()
    sizes = _shares(spectra, fit.max_size).tolist()

    def summarize(inputs: TaskInput) -> Emitted:
        own, above = replace(fit, max_size=sizes[inputs.number]), starts[-1] - starts[inputs.number + 1]
        return [summarize_counts(own, _counts_in(fit, inputs), starts[inputs.number], above)]

    return engine.step(ranges, summarize, 1)


def _send_by_range(fit: Fit, cuts: Column, inputs: TaskInput) -> Emitted:
    counts = _counts_in(fit, inputs)
    ranks, _ = ranked(Column.concat([cuts, counts.values]))
    return scatter(counts, ranks[: len(cuts)].searchsorted(ranks[len(cuts) :], "right"), _TAG)


def _spectrum(fit: Fit, inputs: TaskInput) -> Emitted:
    return [_Spectrum(*np.unique(_counts_in(fit, inputs).counts, return_counts=True))]


def _shares(spectra: Sequence[_Spectrum], size: int) -> Ints:
    """Returns how many of the `size` most frequent values each range has.

    Of equals, the lesser come first.
    """
    times, values = map(np.concatenate, zip(*spectra, strict=True))
    owners, order = np.arange(len(spectra)).repeat([len(s.times) for s in spectra]), stable_order(-times)
    shares = np.zeros(len(spectra), np.int64)
    np.add.at(shares, owners[order], np.diff(offsets_of(values[order]).clip(max=size)))
    return shares


def _counts_in(fit: Fit, inputs: TaskInput) -> ValueCounts:
    pieces = inputs.pieces(_TAG) or [count_values(Column.nulls(fit.of.type, 0))]
    return pieces[0] if len(pieces) == 1 else merge_counts(pieces)
