"""Random scenes and logs with few keys and few times, so that ties, repeats and nulls are everywhere."""

import random

from tests.support.sample_runs import feed, record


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
