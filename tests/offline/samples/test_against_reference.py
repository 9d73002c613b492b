"""Few keys and few distinct times, so that ties, repeats and nulls are everywhere."""

import random
from operator import itemgetter

import pytest

from tests.reference.samples import reference_samples
from tests.support.runtimes import plain_columns
from tests.support.sample_runs import START_MS, feed, record, samples_of, serve


def random_records(rng: random.Random, count: int, last_ms: int, **choices: list) -> list[dict]:
    choices = {"user": ["u", "v", None], **choices}
    ids = [None, "r", "é", *(f"r{n}" for n in range(7, 12))]
    records = [
        record(rng.choice(ids), rng.choice([None, -1, 2, 10]), rng.randrange(last_ms))
        | {name: rng.choice(values) for name, values in choices.items()}
        for _ in range(count)
    ]
    records += rng.sample(records, count // 5)
    return rng.sample(records, len(records))


def random_wins(rng: random.Random) -> list[dict]:
    wins = [win for win in random_records(rng, 40, 20) if win["request_id"] is not None]
    users = {(win["request_id"], win["t"]): win["user"] for win in wins}
    return [win | {"user": users[win["request_id"], win["t"]]} for win in wins]


def random_scene(rng: random.Random) -> dict:
    def label(**more: object) -> dict:
        match = rng.choice([None, ["user"], ["user", "item"], ["request_id"]])
        window = {"within": rng.randint(1, 12), "early": rng.choice([0, 0, 3])}
        return {"source": "clicks", **window, **({"match": match} if match else {}), **more}

    return {
        "request": {"user": "string"},
        "candidate": {"item": "int64"},
        "impressions": {"source": "shows", "within": rng.randint(1, 12), "early": rng.choice([0, 4])},
        "labels": {
            "clicked": label(),
            "read": label(after="clicked", where=lambda event: (event["dwell"] or 0) > 0.15),
            "spent": label(after=rng.choice(["clicked", "read"]), agg="sum", of="dwell"),
            "longest": label(agg=rng.choice(["max", "count"]), of="dwell"),
        },
    }


def definitions_of(scene: dict) -> dict:
    def spelled(part: dict) -> dict:
        where = {"where": "dwell > 0.15"} if "where" in part else {}
        return part | {"within": f"{part['within']}ms", "early": f"{part['early']}ms"} | where

    labels = {name: spelled(label) for name, label in scene["labels"].items()}
    return feed(impressions=spelled(scene["impressions"]) | {"keep": ["position"]}, labels=labels)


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
