"""One kind of fault at a time, on unions, deleted rows, chained keys and list keys, with any aggregate."""

from random import Random

import pytest

from skewless.consistency.report.files import write_report
from skewless.jobs.admin.replay import replay
from skewless.offline.lookup.history import History
from skewless.offline.lookup.requests import request_rows
from tests.properties import feature_configs, worlds
from tests.properties.agreement import job_of
from tests.support.engines import checked
from tests.support.runtimes import SCENE


def world(folder, rng):
    sources = {
        "web": worlds.source(),
        "app": worlds.source(),
        "items": worlds.source("table", deleted="whole > 1"),
    }
    data = {name: worlds.rows(rng, 60, 0) for name in sources}
    # With no two rows at one time, what is the same event is never in doubt.
    data = {name: list({row["t"]: row for row in rows}.values()) for name, rows in data.items()}
    lookups = {f"item_{column}": {"column": column} for column in ("text", "texts", "real")}
    count = {"agg": "count", "windows": ["200ms"]}
    groups = {
        "any": {
            "source": "both",
            "key": ["k"],
            "features": feature_configs.named("any", feature_configs.mixture(rng, 4)),
        },
        "item": {"source": "items", "key": ["k"], "ttl": "200ms", "features": lookups},
        "chained": {"source": "web", "key": {"text": "item_text"}, "features": {"chained": count}},
        "listed": {"source": "app", "key": {"text": "item_texts"}, "features": {"listed": count}},
        "global": {"source": "app", "key": [], "features": {"everything": count}},
    }
    sources["both"] = {"union": ["web", "app"]}
    return job_of(
        folder, sources, groups, data, worlds.requests(rng, 20), {"sum": "item_real + chained_200ms"}
    )


def fewer(rng, rows):
    return [row for row in rows if rng.random() < 0.8]


def edited(rng, rows):
    return [row | {"real": 77.0, "reals": [], "whole": 2} if rng.random() < 0.3 else row for row in rows]


def doubled(rng, rows):
    return rows + rng.sample(rows, 8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", worlds.seeds(1))
@pytest.mark.parametrize(
    ("cause", "side", "fault"),
    [
        ("late_data", None, None),
        ("missing_online", "online", fewer),
        ("missing_offline", "offline", fewer),
        ("changed_data", "offline", edited),
        ("duplicate", "online", doubled),
        ("duplicate", "offline", doubled),
    ],
)
def test_the_planted_cause_is_the_only_one_found(tmp_path, cause, side, fault, seed):
    rng = Random(seed)
    job = world(tmp_path, rng)
    faulty = {name: fault(rng, rows) for name, rows in job.data.items()} if fault else None
    online = History(job.plan, faulty if side == "online" else None)
    lags_ms = {} if fault else dict.fromkeys(job.data, 50)
    replay(job.plan, SCENE, request_rows(job.scene, job.rows), tmp_path / "state", online, lags_ms=lags_ms)

    report = checked(job.plan, SCENE, tmp_path / "state", faulty if side == "offline" else None)

    assert {finding.cause for finding in report.findings.values()} == {cause}
    assert all(
        found.causes == {cause: found.mismatched} for found in report.features.values() if found.mismatched
    )
    assert all(finding.examples[0]["events"] for finding in report.findings.values())
    write_report(report, tmp_path / "report")
