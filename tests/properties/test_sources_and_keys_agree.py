from random import Random

import pytest

from tests.properties import feature_configs, worlds
from tests.properties.agreement import assert_agreement, job_of

pytestmark = [
    pytest.mark.parametrize("seed", worlds.seeds(4)),
    pytest.mark.filterwarnings("ignore:.*past its `cap`"),
]


def lookups(prefix: str, columns=worlds.VALUE_COLUMNS) -> dict:
    return {f"{prefix}_{column}": {"column": column} for column in columns}


def scalar_aggregates(rng: Random, prefix: str) -> dict:
    inputs = {"count": None, "sum": "real", "last": "text", "max": "whole"}
    return feature_configs.named(prefix, [feature_configs.plain(rng, *pair) for pair in inputs.items()])


def assert_groups_agree(folder, rng, sources, groups, derived=None):
    data = {name: worlds.rows(rng, 70, 0.1) for name, source in sources.items() if "union" not in source}
    assert_agreement(job_of(folder, sources, groups, data, worlds.requests(rng, 25), derived), rng)


@pytest.mark.parametrize(
    "settings", [{}, {"id": "e"}, {"deleted": "whole > 1"}], ids=["plain", "id", "deleted"]
)
def test_tables_with_and_without_ttl(tmp_path, settings, seed):
    groups = {
        "lasting": {"source": "items", "key": ["k"], "features": lookups("lasting")},
        "brief": {"source": "items", "key": ["k"], "ttl": "20ms", "features": lookups("brief")},
        "mine": {
            "source": "items",
            "key": {"k": "user"},
            "ttl": "60ms",
            "features": lookups("mine", ["real"]),
        },
    }

    assert_groups_agree(tmp_path, Random(seed), {"items": worlds.source("table", **settings)}, groups)


def test_a_table_with_no_time(tmp_path, seed):
    rng = Random(seed)
    source = {key: value for key, value in worlds.source("table").items() if key not in ("time", "arrival")}
    by_key = {row["k"]: {name: row[name] for name in source["columns"]} for row in worlds.rows(rng, 20, 0.3)}
    groups = {"g": {"source": "items", "key": ["k"], "features": lookups("its")}}
    data = {"items": list(by_key.values()) * 2}

    assert_agreement(job_of(tmp_path, {"items": source}, groups, data, worlds.requests(rng, 10)), rng)


def test_a_union_beside_one_of_its_members(tmp_path, seed):
    rng = Random(seed)
    sources = {"web": worlds.event_source(rng), "app": worlds.event_source(rng)}
    features = scalar_aggregates(rng, "some") | feature_configs.named("any", feature_configs.mixture(rng, 5))
    groups = {
        "both": {"source": "both", "key": ["k"], "features": features},
        "web_only": {"source": "web", "key": ["k"], "features": scalar_aggregates(rng, "web")},
    }

    assert_groups_agree(tmp_path, rng, sources | {"both": {"union": ["web", "app"]}}, groups)


def test_request_composite_and_global_keys(tmp_path, seed):
    rng = Random(seed)
    keys = {"mine": {"k": "user"}, "pair": {"k": "k", "flag": "is_self"}, "everyone": []}
    groups = {
        name: {
            "source": "events",
            "key": key,
            "features": feature_configs.named(name, feature_configs.mixture(rng, 4)),
        }
        for name, key in keys.items()
    }

    sources = {"events": worlds.event_source(rng)}
    assert_groups_agree(tmp_path, rng, sources, groups, {"is_self": "user == k"})


def test_keys_that_are_other_features_or_lists(tmp_path, seed):
    rng = Random(seed)
    sources = {"events": worlds.event_source(rng), "items": worlds.source("table")}
    history = {"recent": {"agg": "last_k", "of": "whole", "k": 4, "windows": ["200ms"]}}
    groups = {
        "item": {"source": "items", "key": ["k"], "features": lookups("item", ["text", "texts", "moment"])},
        "history": {"source": "events", "key": {"k": "user"}, "features": history},
        "chained": {
            "source": "events",
            "key": {"text": "item_text"},
            "features": scalar_aggregates(rng, "chained"),
        },
        "dated": {
            "source": "items",
            "key": {"moment": "item_moment"},
            "features": lookups("dated", ["whole"]),
        },
        "twice": {
            "source": "events",
            "key": {"whole": "dated_whole"},
            "features": scalar_aggregates(rng, "twice"),
        },
        "each_seen": {
            "source": "items",
            "key": {"whole": "recent_200ms"},
            "features": lookups("seen", worlds.SCALARS),
        },
        "each_tag": {
            "source": "events",
            "key": {"k": "user", "text": "item_texts"},
            "features": scalar_aggregates(rng, "tag"),
        },
    }

    assert_groups_agree(tmp_path, rng, sources, groups)
