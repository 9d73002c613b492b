from random import Random

import pytest

from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from tests.properties import feature_configs, worlds
from tests.properties.agreement import assert_agreement, job_of
from tests.reference import aggregates as reference

pytestmark = pytest.mark.filterwarnings("ignore:.*past its `cap`")


def assert_features_agree(folder, rng, features, *, events=120, requests=20, extremes=0.1):
    sources = {"events": worlds.event_source(rng)}
    groups = {"g": {"source": "events", "key": ["k"], "features": feature_configs.named("f", features)}}
    data = {"events": worlds.rows(rng, events, extremes)}
    assert_agreement(job_of(folder, sources, groups, data, worlds.requests(rng, requests)), rng)


def test_every_aggregate_has_a_reference():
    assert sorted(reference.AGGREGATES) == sorted(AGGREGATES)


@pytest.mark.slow
@pytest.mark.parametrize("seed", worlds.seeds(1))
@pytest.mark.parametrize("extremes", [0.0, 0.3], ids=["plain", "extreme"])
@pytest.mark.parametrize("function", AGGREGATES)
def test_each_aggregate_over_every_input_that_it_accepts(tmp_path, function, extremes, seed):
    rng = Random(f"{function} {extremes} {seed}")
    features = feature_configs.variants(rng, function)

    assert features
    assert_features_agree(tmp_path, rng, features, extremes=extremes)


@pytest.mark.parametrize("seed", worlds.seeds(6))
def test_aggregates_windows_and_steps_mixed_in_one_group(tmp_path, seed):
    rng = Random(seed)

    assert_features_agree(tmp_path, rng, feature_configs.mixture(rng, 16))


@pytest.mark.parametrize("seed", worlds.seeds(4))
def test_features_that_differ_only_in_their_aggregate(tmp_path, seed):
    """The store may keep one state for all of these, and each must still get what it needs of it."""
    rng = Random(seed)
    of = rng.choice(["whole", "real", "reals"])
    shared = {"windows": ["75ms", "200ms", "all"], "step": ["exact", "16ms"][seed % 2], "where": "flag"}
    functions = [function for function in AGGREGATES if of in feature_configs.accepted_inputs(function)]

    assert_features_agree(
        tmp_path, rng, [feature_configs.plain(rng, name, of) | shared for name in functions]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", worlds.seeds(2))
def test_a_hot_key_with_thousands_of_events(tmp_path, seed):
    rng = Random(seed)
    features = [rng.choice(feature_configs.variants(rng, function)) for function in AGGREGATES]
    features.append({"agg": "approx_count_distinct", "of": "e", "windows": ["all"]})  # More values than `k`.

    assert_features_agree(tmp_path, rng, features, events=4000, requests=5, extremes=0.001)
