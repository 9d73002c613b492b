"""Negative sampling by a hash of each sample's identity, so that reruns and partitions agree."""

from collections.abc import Sequence

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.hashing import uniform_share
from skewless.pipelines.joins.ties import places_in_runs, run_codes
from skewless.pipelines.kernel import Bools, Floats, Ints
from skewless.pipelines.packing import pack


def sample_weights(identity: Sequence[Column], time_ms: Ints, is_positive: Bools, rate: float) -> Floats:
    """1 for a positive, `1 / rate` for a negative that is kept and 0 for one that is not.

    The rows are in the order that `first_impressions` gives.
    """
    return np.where(is_positive, 1.0, np.where(_draws(identity, time_ms) < rate, 1 / rate, 0.0))


def _draws(identity: Sequence[Column], time_ms: Ints) -> Floats:
    """Rows whose identity has a null are told apart by their time, then by their place among equals."""
    draws = uniform_share(pack(identity))
    partial = np.flatnonzero(~np.logical_and.reduce([column.valid for column in identity]))
    keys = [column.take(partial) for column in (*identity, Column.ints(time_ms))]
    places = places_in_runs(run_codes(keys, np.arange(len(partial))))
    draws[partial] = uniform_share(pack([*keys, Column.ints(places)]))
    return draws
