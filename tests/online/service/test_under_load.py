"""Two workers, on each store, while rows keep coming."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import skewless
from skewless.jobs.project.demo.traffic import CANDIDATES, simulate
from skewless.offline.lookup.history import History
from skewless.offline.samples.build import build_samples
from tests.support.redis_server import PASSWORD, RedisServer
from tests.support.service import Service
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

REQUESTS = 80


@pytest.fixture
def redis(tmp_path):
    server = RedisServer(tmp_path)
    yield server
    server.kill()


@contextmanager
def repeating(*tasks):
    """Runs each task over and over on a thread, and raises at the end what any of them raised."""
    done = threading.Event()

    def repeat(task):
        while not done.wait(0.002):
            task()

    with ThreadPoolExecutor(len(tasks)) as threads:
        running = [threads.submit(repeat, task) for task in tasks]
        try:
            yield
        finally:
            done.set()
    for each in running:
        each.result()


def stamped(table, *columns):
    """The rows as if they happened now."""
    now = pa.array(np.full(len(table), time.time_ns() // 1_000_000), pa.timestamp("ms", "UTC"))
    for name in columns:
        table = table.drop_columns(name).append_column(name, now)
    return table


def play(service, traffic, number):
    """One request of the demo. Each call has a new connection, so that many wins reach the other worker."""
    rows = traffic["requests"].slice(number * CANDIDATES, CANDIDATES).to_pydict()
    request_id = rows["request_id"][0]
    request = {name: rows[name][0] for name in ("user_id", "device")}
    body = {"request_id": request_id, "request": request, "candidates": {"item_id": rows["item_id"]}}
    answer = service.post("scenes/feed/features", body).json
    win = {"token": answer["token"], "winners": np.flatnonzero(rows["won"]).tolist()}
    assert service.post("scenes/feed/wins", win).status == 200
    happened = {}
    with skewless.Client(service.url) as client:
        for source, column in (("shows", "shown_at"), ("clicks", "clicked_at")):
            own = traffic[source].filter(pc.field("request_id") == request_id)
            happened[source] = stamped(own, column, "received_at")
            client.ingest(source, happened[source])
    return happened


@pytest.mark.parametrize("store", ["rocksdb", "redis"])
def test_the_demos_traffic_yields_samples_that_are_all_verified(tmp_path, request, store):
    (project := tmp_path / "project").mkdir()
    (project / "skewless.yaml").write_text(
        (files("skewless.jobs.project.demo") / "skewless.yaml").read_text()
    )
    options = ["--store", request.getfixturevalue("redis").url] if store == "redis" else []
    traffic, prices = simulate(REQUESTS, seed=1), itertools.count(1.0)
    listed = traffic["items"].slice(0, len(traffic["items"]) // 2)

    with ExitStack() as running:
        options += ["--workers", 2, "--deadline", "60s"]
        service = running.enter_context(Service(project, tmp_path / "state", *options))
        client = running.enter_context(skewless.Client(service.url))
        client.ingest("items", listed)

        def reprice():
            popular = stamped(listed.slice(0, 50), "updated_at").drop_columns("price")
            client.ingest("items", popular.append_column("price", [[next(prices)] * 50]))

        with repeating(reprice), ThreadPoolExecutor(4) as threads:
            played = list(threads.map(lambda number: play(service, traffic, number), range(REQUESTS)))
        assert len(service.metric("requests_total", route="features")) == 2
        assert min(service.metric("wins_total", outcome="matched")) > 10

    plan = skewless.load(project)
    tables = {source: pa.concat_tables(each[source] for each in played) for source in ("shows", "clicks")}
    built = build_samples(plan, "feed", History(plan, tables), state=tmp_path / "state", until_ms=4 * 10**12)
    assert built.summary["verified"] == built.summary["samples"] == len(traffic["shows"])
    assert len(set(built.table["log_price"].to_pylist()) & set(np.log1p(np.arange(1, 10_000)))) > 3


def test_the_service_outlives_a_redis_that_freezes_and_is_killed_under_load(project, tmp_path, redis, items):
    seen = Counter()

    def look_up(scene):
        body = {"request": {"user": "u1", "hour": 1}, "candidates": {"item": [7]}}
        reply = service.post(f"scenes/{scene}/features", body)
        outcome = (reply.json["degraded"], *reply.json["features"]["price"]) if reply.status == 200 else ()
        seen[scene, reply.status, *outcome] += 1

    def sees(*outcomes):
        before = seen.copy()
        eventually(lambda: all(seen[outcome] > before[outcome] + 2 for outcome in outcomes))

    whole = [("feed", 200, False, 12.5), ("lenient", 200, False, 12.5)]
    failing = [("feed", 503), ("lenient", 200, True, None)]
    options = ["--workers", 2, "--store", redis.url, "--deadline", "300ms"]
    with Service(project, tmp_path / "state", *options) as service:
        assert service.post("sources/items/events", {"rows": items}).status == 200
        with repeating(lambda: look_up("feed"), lambda: look_up("lenient")):
            sees(*whole)
            with redis.frozen():
                sees(*failing)
                assert service.get("/healthz").status == 200
            sees(*whole)

            redis.kill()
            sees(*failing)
            eventually(lambda: service.get("/readyz").status == 503)
            assert service.post("sources/items/events", {"rows": items}).status == 503
            assert PASSWORD not in service.get("/readyz").json["error"] + service.log_text()

            redis.start()
            service.wait_until_ready()
            sees(*whole)

    assert {outcome for outcome in seen if outcome[1] != 429} == {*whole, *failing}


def test_a_service_that_starts_before_its_store_waits_for_it(project, tmp_path, redis, lookup):
    redis.kill()
    service = Service(project, tmp_path / "state", "--store", redis.url)
    try:
        assert (service.get("/healthz").status, service.get("/readyz").status) == (200, 503)
        assert service.post("scenes/feed/features", lookup).status == 503
    finally:
        redis.start()
        with service:
            assert service.post("scenes/feed/features", lookup).status == 200
