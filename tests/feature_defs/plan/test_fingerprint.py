import random

import pytest
import yaml


def shuffled(value, rng):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}


@pytest.mark.parametrize("seed", range(5))
def test_the_fingerprint_ignores_order_and_layout(plan, project_text, load_text, seed):
    definitions = shuffled(yaml.safe_load(project_text), random.Random(seed))

    assert load_text(yaml.safe_dump(definitions, sort_keys=False)).fingerprint == plan.fingerprint


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("owner: ranking", "description: Shows.", True),
        ("data/shows.csv", "elsewhere.parquet", True),
        ("ttl: 90d", "ttl: 2160h", True),
        ("cents > 0", "(cents>0)", True),
        ("windows: [7d]", "windows: [7d], step: 1h", True),
        ("ttl: 90d", "ttl: 91d", False),
        ("cents > 0", "cents >= 0", False),
        ("[10, 50, 200]", "[10, 50, 201]", False),
        ("item_shows_1h, price_bucket", "price_bucket, item_shows_1h", False),
        ("delay: 10m", "delay: 11m", False),
    ],
)
def test_the_fingerprint_follows_meaning(plan, edited, old, new, is_same):
    assert (edited((old, new)).fingerprint == plan.fingerprint) == is_same
