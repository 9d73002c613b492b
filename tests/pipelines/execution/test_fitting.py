import random
import statistics
from collections import Counter
from fractions import Fraction

import pytest

from skewless.errors import InputError
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, list_of
from skewless.pipelines.execution.fitting import Fit, count_values, learn, merge_counts, summarize_counts
from skewless.pipelines.execution.program import evaluate
from skewless.pipelines.operators.framework.overloads import call
from skewless.pipelines.specs.definitions import Source
from skewless.pipelines.specs.expressions import Ref
from tests.support.columns import column_of, values_of

SEEDS = range(15)


def learned(kind, values, type, seed=0, **options):
    """From the values in a random order, counted in three parts."""
    rng = random.Random(seed)
    values = rng.sample(values, len(values))
    low, high = sorted(rng.choices(range(len(values) + 1), k=2))
    parts = [count_values(column_of(part, type)) for part in (values[:low], values[low:high], values[high:])]
    fit = Fit("f", kind, Source("s", "events", {}), Ref("x", type), "", **options)
    return learn(fit, summarize_counts(fit, merge_counts(parts)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_vocabulary_numbers_values_by_frequency_and_then_by_order(seed):
    rng = random.Random(seed)
    words = ["", "a", "B", "ab", "é", "推荐", "007", "7", None]
    values, min_count, max_size = ["a", *rng.choices(words, k=25)], rng.randint(1, 5), rng.randint(1, 9)
    counts = Counter(value for value in values if value is not None)
    known = sorted((v for v in counts if counts[v] >= min_count), key=lambda v: (-counts[v], v.encode()))
    ids = {None: 0} | {value: place + 2 for place, value in enumerate(known[:max_size])}

    constant = learned("vocabulary", values, STRING, seed, min_count=min_count, max_size=max_size)["f"]

    found = evaluate(call("vocabulary", [Ref("x", STRING), constant]), {"x": column_of(words, STRING)}, 9)
    assert values_of(found) == [ids.get(word, 1) for word in words]
    assert (
        learned("vocabulary", values, STRING, seed + 1, min_count=min_count, max_size=max_size)["f"]
        == constant
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_scale_is_exact(seed):
    rng = random.Random(seed)
    values = rng.choices([1e16, -1e16, 0.1, 3.0, -0.0, 1e-9, rng.random()], k=30)
    exact = list(map(Fraction, values))

    scale = {
        name: constant.value for name, constant in learned("scale", [*values, None], FLOAT64, seed).items()
    }

    assert scale == {
        "f.mean": float(statistics.mean(exact)),
        "f.stddev": pytest.approx(float(statistics.pvariance(exact)) ** 0.5, rel=1e-15),
        "f.min": min(values),
        "f.max": max(values),
    }


@pytest.mark.parametrize(
    ("values", "type", "boundaries"),
    [
        (list(range(100)), INT64, (25, 50, 75)),
        ([0] * 90 + [5, 6], INT64, (5,)),
        ([1, 2] + [9] * 90, INT64, (9,)),
        ([0.0, -0.0, None], FLOAT64, ()),
        ([2**62, 2**62 + 1], INT64, (2**62 + 1,)),
        ([[0.5, 1.5], None, [], [2.5, None, 3.5]], list_of(FLOAT64), (1.5, 2.5, 3.5)),
    ],
)
def test_boundaries_leave_no_bucket_empty(values, type, boundaries):
    assert learned("quantiles", values, type, buckets=4)["f"].value == boundaries


@pytest.mark.parametrize(("values", "cause"), [([None], "no values"), ([1e300, -1e300], "too large")])
def test_what_cannot_be_learned_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        learned("scale", values, FLOAT64)
