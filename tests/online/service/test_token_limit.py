"""A token carries the served values, so a lookup can issue one that is too large to send back."""

import re

import numpy as np
import pytest

import skewless
from tests.support.projects import write_project
from tests.support.service import Service

LIMIT = 20_000
SCENE = {"request": {"user": "string"}, "candidate": {"item": "int64"}, "features": ["history_all"]}
EVENTS = {"kind": "events", "time": {"column": "t", "unit": "ms"}}
DEFINITIONS = {
    "sources": {
        "prices": {**EVENTS, "columns": {"item": "int64", "price": "float64"}},
        "shows": {**EVENTS, "columns": {"request_id": "string", "item": "int64"}},
    },
    "groups": {
        "g": {
            "source": "prices",
            "key": ["item"],
            "features": {"history": {"agg": "last_k", "of": "price", "k": 20, "windows": ["all"]}},
        }
    },
    "scenes": {"feed": {**SCENE, "impressions": {"source": "shows", "within": "1h"}}, "unsampled": SCENE},
}


@pytest.mark.slow
def test_a_lookup_is_served_only_if_its_win_can_be_sent(tmp_path):
    plan, rows = write_project(tmp_path / "project", DEFINITIONS), np.arange(4000)
    with skewless.Online(plan, tmp_path / "state") as online:
        prices = np.random.default_rng(0).random(len(rows))
        online.ingest("prices", {"t": 1_740_000_000_000 + rows, "item": rows % 200, "price": prices})

    def look_up(scene, candidates):
        return client.features(scene, {"user": "u"}, {"item": np.arange(candidates)})

    with (
        Service(
            tmp_path / "project", tmp_path / "state", "--max-body-bytes", LIMIT, "--deadline", "60s"
        ) as service,
        skewless.Client(service.url) as client,
    ):
        with pytest.raises(skewless.ServiceError, match="--max-body-bytes, which is 20,000") as refused:
            for candidates in range(50, 200):
                client.won(answer := look_up("feed", candidates), np.arange(candidates))

        assert (refused.value.status, refused.value.field) == (413, "candidates")
        assert re.match(f"the token for these {candidates} candidates", str(refused.value))
        assert len(answer.token) > 0.85 * LIMIT
        assert len(look_up("unsampled", 200).token) > LIMIT
