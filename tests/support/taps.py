"""The smallest project that a stream can feed: taps, counted by their key."""

from contextlib import closing

from skewless.clock import wall_clock_ms
from skewless.jobs.streaming.ingest import Ingest
from skewless.jobs.streaming.job.specs import IngestJob
from skewless.jobs.streaming.topics.reader import ALONE
from skewless.offline.lookup.state_reader import StateReader
from tests.support.projects import write_project

NOW_MS = wall_clock_ms()


def project(folder, topic):
    source = {"kind": "events", "topic": topic, "time": {"column": "t", "unit": "ms"}}
    group = {"source": "taps", "key": ["k"], "features": {"n": {"agg": "count", "windows": ["1d"]}}}
    definitions = {
        "sources": {"taps": source | {"columns": {"k": "int64"}}},
        "groups": {"g": group},
        "scenes": {"s": {"request": {"k": "int64"}, "features": ["n_1d"]}},
    }
    return write_project(folder, definitions)


def tap(k=1, after_ms=-1000):
    return {"k": k, "t": NOW_MS + after_ms}


def command(folder, kafka, *more):
    state = ["--state", folder / "state", "--until-idle", "100ms"]
    return ["stream", "ingest", folder, *state, *kafka.arguments, *more]


def worker(plan, folder, kafka, **options):
    job = IngestJob(plan=plan, project=folder, state=folder / "state", cluster=kafka.cluster, **options)
    return closing(Ingest(job, ALONE))


def archived(plan, folder):
    return sorted(StateReader(folder / "state").archived(plan.source("taps")).columns["k"].values.tolist())
