"""The sample join against a slow, obvious one."""

import random
from operator import itemgetter

import pytest

from tests.reference.samples import reference_samples
from tests.support.runtimes import plain_columns
from tests.support.sample_runs import START_MS, samples_of, serve
from tests.support.sample_worlds import definitions_of, random_records, random_scene, random_wins


@pytest.mark.parametrize("logged", [True, False], ids=["logged", "first_day"])
@pytest.mark.parametrize("seed", range(25))
def test_samples_are_those_of_the_reference_in_any_file_order(tmp_path, seed, logged):
    rng = random.Random(seed)
    scene, wins = random_scene(rng), random_wins(rng) if logged else None
    data = {
        "shows": random_records(rng, 100, 25, position=[None, 1, 2]),
        "clicks": random_records(rng, 150, 40, dwell=[None, 0.1, 0.2, 1e17, -1e17]),
    }
    selected = rng.sample(list(scene["labels"]), rng.randint(1, 4))
    definitions, options = (
        definitions_of(scene),
        {"until_ms": START_MS + rng.randint(25, 60), "labels": selected},
    )
    if seed % 3 == 0:
        options["until_ms"] = None
    if logged:
        serve(tmp_path, definitions, wins)

    samples = samples_of(tmp_path, definitions, data, **options)

    expected, left_out, matched = reference_samples(scene, wins, data, options["until_ms"], selected)
    shared = ["request_id", "user", "item", "position", "request_time", *selected]
    found = zip(*plain_columns(samples.table, [*shared, "impression_time"]).values(), strict=True)
    assert sorted(map(repr, found)) == sorted(map(repr, map(itemgetter(*shared, "t"), expected)))
    assert samples.summary["left_out"] == left_out
    assert samples.summary["impressions"] == len(data["shows"]) == len(expected) + sum(left_out.values())
    assert samples.summary["verified"] == (len(expected) if logged else 0)
    assert {name: counts["matched"] for name, counts in samples.summary["labels"].items()} == matched

    shuffled = {name: rng.sample(rows, len(rows)) for name, rows in data.items()}
    assert samples_of(tmp_path, definitions, shuffled, **options).table.equals(samples.table)
