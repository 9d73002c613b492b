"""The streaming jobs against kafka-python alone, and Flink against the local runner, where it is installed.

A job's rate is taken once it is warm: from the moment that a backlog is let in until all of it is committed.
"""

import importlib.util
import json
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import confluent_kafka
import numpy as np
from kafka import KafkaConsumer, TopicPartition

import skewless
from benchmarks.harness import Result, load_project, scaled
from skewless.clock import wall_clock_ms
from skewless.jobs.streaming import local_runner
from skewless.jobs.streaming.flink import runner
from skewless.jobs.streaming.job.specs import IngestJob, StreamSamplesJob
from skewless.jobs.streaming.job.status import JobStatus
from tests.support.kafka_cluster import PARTITIONS, Kafka
from tests.support.timeline import Clock

REQUESTS, SHOWN, ITEMS, PROBES = 10_000, 10, 10_000, 200  # The mock cluster holds little more.
BACKLOGS = 3  # These are the rounds, since a job takes too long to start for each.
FLINK = {"execution.checkpointing.interval": "250ms"}  # Its counts show only at a checkpoint.


def contests(folder: Path, scale: float) -> Iterator[Result]:
    has_flink = importlib.util.find_spec("pyflink") is not None
    requests = scaled(REQUESTS, scale)
    warm, count = scaled(REQUESTS // 10, scale), requests * (SHOWN + 1)
    messages = _serve(
        load_project(folder, _definitions("any")), folder / "served", warm + BACKLOGS * requests
    )
    starts = range(warm * (SHOWN + 1), len(messages), count)
    parts = [messages[: starts[0]], *(messages[start : start + count] for start in starts)]
    with closing(Kafka()) as kafka:
        for name in ("ingest", "samples"):
            local_s, alone_s = _seconds(name, folder, kafka, "local", parts)
            task = f"`stream {name}`, {count:,} JSON messages"
            yield Result(task, "kafka-python alone", local_s, alone_s, target=2)
            if has_flink:
                flink_s, _ = _seconds(name, folder, kafka, "flink", parts)
                yield Result(f"{task}, on Flink", "the local runner", flink_s, local_s, target=2)
        yield from _delays(folder / "delay", kafka, scaled(PROBES, scale))


def _definitions(topic: str) -> dict:
    columns = {"type": "string", "request_id": "string", "user": "int64", "item": "int64"}
    source = {"kind": "events", "topic": topic, "time": {"column": "ts", "unit": "ms"}, "columns": columns}
    names = ("show", "click")
    counts = {name: {f"{name}s": {"agg": "count", "windows": ["1h", "1d"]}} for name in names}
    scene = {
        "request": {"user": "int64"},
        "candidate": {"item": "int64"},
        "features": ["shows_1d", "ctr"],
        "impressions": {"source": "show", "within": "10m"},
        "labels": {"clicked": {"source": "click", "within": "10m"}},
    }
    return {
        "sources": {name: source | {"where": f"type == '{name}'"} for name in names},
        "groups": {
            f"by_{name}": {"source": name, "key": ["item"], "features": counts[name]} for name in names
        },
        "features": {"ctr": "(clicks_1h + 1) / (shows_1h + 10)"},
        "scenes": {"feed": scene},
    }


def _serve(plan: skewless.Plan, state: Path, requests: int) -> list[bytes]:
    """An hour of requests, whose winners are all shown, and one in ten of them clicked."""
    rng, clock, messages = np.random.default_rng(0), Clock(), []
    start_ms = wall_clock_ms() - 7_200_000
    with skewless.Online(plan, state, clock=clock) as online:
        for number in range(requests):
            clock.now_ms = start_ms + number * 3_600_000 // requests
            items = ((rng.zipf(1.2) + np.arange(SHOWN)) % ITEMS).tolist()
            online.won(online.request("feed", {"user": number}, {"item": items}, request_id=f"r{number}"))
            row = {"request_id": f"r{number}", "user": number, "ts": clock.now_ms + 100}
            kinds = [*(("show", item) for item in items), ("click", items[0])]
            messages += [json.dumps({"type": kind, "item": item, **row}).encode() for kind, item in kinds]
    return messages


def _consumer(kafka: Kafka, topic: str) -> KafkaConsumer:
    consumer = kafka.cluster.consumer(max_poll_records=100_000)
    consumer.assign([TopicPartition(topic, number) for number in range(PARTITIONS)])
    consumer.seek_to_beginning()
    return consumer


def _consume(consumer: KafkaConsumer, count: int) -> float:
    start = time.perf_counter()
    while count:
        count -= sum(map(len, consumer.poll(100).values()))
    return time.perf_counter() - start


def _seconds(name: str, root: Path, kafka: Kafka, engine: str, parts: list[list[bytes]]) -> list[tuple]:
    """The job's seconds for each part but the first, which warms it, and those of kafka-python alone."""
    shutil.copytree(root / "served", (folder := root / f"{name}-{engine}") / "state")
    plan = load_project(folder, _definitions(topic := kafka.topic()))
    shared = {"plan": plan, "project": folder, "state": folder / "state", "cluster": kafka.cluster}
    job = IngestJob(**shared)
    if name == "samples":
        job = StreamSamplesJob(**shared, scene="feed", out=folder / "samples", idle_ms=3_600_000)
    backlog, seconds = _Backlog(kafka, topic), []
    with closing(_consumer(kafka, topic)) as alone, _running(job, engine) as status:
        for part in parts:
            start, before = time.perf_counter(), status.counts["messages"]
            backlog.send(part)
            _wait_for(status, before + len(part))
            seconds.append((time.perf_counter() - start, _consume(alone, len(part))))
    return list(zip(*seconds[1:], strict=True))


class _Backlog:
    """Writes with librdkafka, which is so much faster than any reader that it lets a backlog in at once."""

    def __init__(self, kafka: Kafka, topic: str) -> None:
        settings = {"bootstrap.servers": kafka.brokers, "linger.ms": 1000, "batch.num.messages": 2000}
        settings |= {"queue.buffering.max.messages": 10_000_000, "log_level": 0}
        self._producer, self._topic = confluent_kafka.Producer(settings), topic

    def send(self, messages: list[bytes]) -> None:
        for number, message in enumerate(messages):
            self._producer.produce(self._topic, message, partition=number % PARTITIONS)
        self._producer.flush()


@contextmanager
def _running(job: IngestJob | StreamSamplesJob, engine: str) -> Iterator[JobStatus]:
    status, stop = JobStatus(), threading.Event()
    module, more = (runner, (1, FLINK)) if engine == "flink" else (local_runner, ())
    run = module.run_ingest if isinstance(job, IngestJob) else module.run_samples
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, job, status, stop, *more)
        try:
            yield status
        finally:
            stop.set()
            running.result()


def _wait_for(status: JobStatus, messages: int) -> None:
    deadline = time.monotonic() + 600
    while status.counts["messages"] < messages:
        assert time.monotonic() < deadline, "the job has stalled"
        time.sleep(0.01)


def _delays(folder: Path, kafka: Kafka, probes: int) -> Iterator[Result]:
    """From sending an event until a request counts it, against until kafka-python alone has it."""
    folder.mkdir()
    plan = load_project(folder, _definitions(topic := kafka.topic()))
    job = IngestJob(plan=plan, project=folder, state=folder / "state", cluster=kafka.cluster)
    delays_s = []
    with ExitStack() as opened:
        online = opened.enter_context(skewless.Online(plan, job.state))
        consumer = opened.enter_context(closing(_consumer(kafka, topic)))
        producer = opened.enter_context(closing(kafka.cluster.producer()))
        opened.enter_context(_running(job, "local"))
        for item in range(probes + 1):
            start = time.perf_counter()
            row = {"type": "show", "request_id": "r", "user": 0, "item": item, "ts": wall_clock_ms() - 1}
            producer.send(topic, json.dumps(row).encode())
            while not consumer.poll(100):
                continue
            alone_s = time.perf_counter() - start
            while not online.request("feed", {"user": 0}, {"item": [item]}).dense[0, 0]:
                time.sleep(0.002)
            delays_s.append((time.perf_counter() - start, alone_s))
    for rank in (50, 99):
        ours_s, alone_s = np.percentile(delays_s[1:], rank, axis=0).tolist()
        yield Result(f"From event to servable, p{rank}", "kafka-python alone", (ours_s,), (alone_s,))
