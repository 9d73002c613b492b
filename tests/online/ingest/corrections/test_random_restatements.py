"""Random restatements between live batches: the store follows the reference, and old samples still verify."""

from contextlib import nullcontext
from itertools import count
from random import Random

import pytest

import skewless
from skewless.jobs.admin.materialize import materialize
from skewless.offline.engines.selection import Compute
from skewless.offline.lookup.history import History
from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.lookup.winners import rebuild_winners
from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from tests.properties import feature_configs, worlds
from tests.properties.agreement import job_of, reference_rows
from tests.reference.features import Request
from tests.support.cli import run
from tests.support.engines import checked, engine_of, engines
from tests.support.runtimes import SCENE, plain_columns
from tests.support.timeline import Clock, in_row_order, play, timeline

pytestmark = pytest.mark.filterwarnings("ignore:.*past its `cap`")

HORIZON_MS = worlds.START_MS + worlds.SPAN_MS // 2  # Older events are merged, and newer ones kept one by one.
TIMED = ("web", "app", "items")


class World:
    """The rows in the files, and the live rows that the files do not cover yet."""

    def __init__(self, rng: Random) -> None:
        self.rng, self.ids, self.newest_ms = rng, count(10_000), HORIZON_MS + 30_000
        self.live_times = iter(rng.sample(range(3, worlds.SPAN_MS, 7), 50))
        self.files = {name: self.file_rows(40) for name in TIMED}
        self.files["plain"] = self.by_key(self.file_rows(10))
        self.live = {name: [] for name in TIMED}

    def file_rows(self, rows):
        """Their times are apart from those of live rows, which they would otherwise correct by chance."""
        made = worlds.rows(self.rng, rows, 0.05)
        return [row | {"t": row["t"] + ((row["t"] - worlds.START_MS) % 7 == 3)} for row in made]

    def live_rows(self):
        made = self.file_rows(3)[:3]
        return [row | {"e": next(self.ids), "t": worlds.START_MS + next(self.live_times)} for row in made]

    def by_key(self, rows):
        return list({row["k"]: row for row in rows}.values())

    def restate(self):
        rng = self.rng
        for name, rows in self.files.items():
            others = self.file_rows(len(rows) + 4)
            changes = [(), (), (), (), ("real", "whole", "texts"), ("k",), ("t", "got"), ("e",)]
            rows = [
                row | {column: other[column] for column in rng.choice(changes)}
                for row, other in zip(rows, others, strict=False)
                if rng.random() < 0.9
            ]
            self.files[name] = (self.by_key if name == "plain" else list)(rows + others[-3:])
        is_export = rng.random() < 0.6
        for name, rows in self.live.items():
            exported = [row | rng.choice([{}, {}, {"real": 7.0}]) for row in rows if rng.random() < 0.5]
            self.files[name] += exported
            times = {row["t"] for row in exported}
            is_covered = is_export and name != "items"  # A table's live rows stay.
            self.live[name] = [] if is_covered else [row for row in rows if row["t"] not in times]
        self.newest_ms += is_export

    def written(self):
        """Each file starts before all live rows, and ends at the newest event."""
        blank = dict.fromkeys(worlds.VALUE_COLUMNS) | {"e": None, "k": None}
        ends = [blank | {"t": time, "got": time} for time in (worlds.START_MS - 1, self.newest_ms)]
        return {name: rows + ends * (name in TIMED) for name, rows in self.files.items()}


def definitions(rng: Random):
    features = [rng.choice(feature_configs.variants(rng, function)) for function in AGGREGATES]
    timeless = {key: value for key, value in worlds.source("table").items() if key not in ("time", "arrival")}
    sources = {
        "web": worlds.source(**rng.choice([{"id": "e"}, {"id": "e", "dedupe_for": "60ms"}])),
        "app": worlds.source(),
        "both": {"union": ["web", "app"]},
        "items": worlds.source("table", deleted="whole > 2"),
        "plain": timeless,
    }
    by_flag = feature_configs.named("w", feature_configs.mixture(rng, 3))
    groups = {
        "both": {"source": "both", "key": ["k"], "features": feature_configs.named("f", features)},
        "web": {"source": "web", "key": {"text": "user"}, "features": by_flag},
        "items": {"source": "items", "key": ["k"], "features": {"item": {"column": "real"}}},
        "plain": {"source": "plain", "key": ["k"], "features": {"its": {"column": "real"}}},
    }
    return sources, groups


class On:
    """Runs a load on an engine with few rows in each of three partitions."""

    def __init__(self, engine) -> None:
        self.open, self.spare_bytes = lambda in_memory: nullcontext(engine), lambda _: 0


@pytest.mark.parametrize("seed", worlds.seeds(2))
@pytest.mark.slow
def test_the_store_follows_restated_files(tmp_path, store, seed):
    rng = Random(f"{seed} {store is None}")
    world, (sources, groups), served_rows = World(rng), definitions(rng), 0
    on_store = ["--store", store] if store else []
    for number in range(5):
        rows = [row for row in worlds.requests(rng, 8) if row["request_time"] > HORIZON_MS + 5]
        rows = [row | {"request_id": f"{number} {row['request_id']}"} for row in rows]
        job = job_of(tmp_path, sources, groups, world.written(), rows)
        compute = On(engine_of(engines()[-1], tmp_path)) if number % 2 else Compute()
        clock = Clock(HORIZON_MS + 6)
        # A server that is open is the primary, and applies the load. Otherwise the load does so itself.
        with skewless.Online(job.plan, job.state, store=store, clock=clock) if number > 2 else nullcontext():
            assert materialize(History(job.plan), compute, job.state, store).warnings == []
        again = materialize(History(job.plan), Compute(), job.state, store).sources.values()
        assert not any(counts["applied"] or counts["changed"] or counts["removed"] for counts in again)
        with skewless.Online(job.plan, job.state, store=store) as online:
            for name, batch in ((name, world.live_rows()) for name in TIMED):
                online.ingest(name, batch)
                world.live[name] += batch
        if rng.random() < 0.3:
            run("rebuild", "--state", job.state, *on_store)
        with skewless.Online(job.plan, job.state, store=store, clock=clock) as online:
            if rows:
                assert_as_reference(
                    job, world, in_row_order(play(online, clock, job.scene, timeline([], rows)))
                )
        served_rows += len(rows)
        world.restate()

    reader = StateReader(job.state)
    [winners] = [rebuild_winners(reader, logs) for logs in reader.logs(SCENE)]
    assert winners.verified.tolist() == [True] * served_rows
    causes = {finding.cause for finding in checked(job.plan, SCENE, job.state).findings.values()}
    assert "correction" in causes
    assert not causes & {"unexplained", "store_fault"}


def assert_as_reference(job, world, served):
    names = list(job.scene.features)
    history = {
        name: reference_rows(job.plan.source(name), rows + world.live.get(name, []))
        for name, rows in job.data.items()
    }
    online = plain_columns(served, names)
    for place, row in enumerate(job.rows):
        reference = Request(job.scene, history, row)
        assert {name: online[name][place] for name in names} == {name: reference[name] for name in names}
