"""Samples the negatives by a hash of each sample's identity, so that reruns and partitions agree."""

from collections.abc import Mapping, Sequence

import numpy as np

from skewless.pipelines.columns import STRING, Column, all_true, hash_text, pack, uniform_share
from skewless.pipelines.jit import Bools, Floats, Ints
from skewless.pipelines.joins.label_attribution import LabelValues, is_positive
from skewless.pipelines.joins.tie_breaking import places_in_runs, run_codes
from skewless.pipelines.specs import Scene


def scene_weights(
    scene: Scene,
    selected: Sequence[str],
    outcomes: Mapping[str, LabelValues],
    identity: Sequence[Column],
    time_ms: Ints,
) -> Floats:
    """Returns each sample's weight, which is 0 for a negative that is dropped.

    Every weight is 1 if the label that `negatives` names is not among the `outcomes`.
    """
    if scene.negatives is None or scene.negatives.label not in outcomes:
        return np.ones(len(time_ms))
    positives = [is_positive(outcomes[name].values) for name in {scene.negatives.label, *selected}]
    return _weights(identity, time_ms, np.logical_or.reduce(positives), scene.negatives.rate)


def sample_ids(identity: Sequence[Column]) -> Column:
    """Returns 32 hex digits for each sample: two XXH64 hashes of its identity, salted with 1 and 2."""
    halves = [hash_text(pack([Column.ints(np.array([salt])), *identity])) for salt in (1, 2)]
    text = np.stack(halves, axis=1).astype(">i8").tobytes().hex().encode()
    count = len(identity[0])
    return Column(STRING, all_true(count), np.frombuffer(text, np.uint8), np.arange(count + 1) * 32)


def _weights(identity: Sequence[Column], time_ms: Ints, is_kept: Bools, rate: float) -> Floats:
    """Returns 1 for a positive, `1 / rate` for a negative that is kept, and 0 for one that is not.

    The rows must be in the order that `first_impressions` gives.
    """
    return np.where(is_kept, 1.0, np.where(_draws(identity, time_ms) < rate, 1 / rate, 0.0))


def _draws(identity: Sequence[Column], time_ms: Ints) -> Floats:
    """Returns a number from 0 to 1 for each sample, which depends only on its identity.

    Rows whose identity has a null are told apart by their time, and then by their place among equal rows.
    """
    draws = uniform_share(pack(identity))
    partial = np.flatnonzero(~np.logical_and.reduce([column.valid for column in identity]))
    keys = [column.take(partial) for column in (*identity, Column.ints(time_ms))]
    places = places_in_runs(run_codes(keys, np.arange(len(partial))))
    draws[partial] = uniform_share(pack([*keys, Column.ints(places)]))
    return draws
