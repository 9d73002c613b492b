"""The keys and metric names that users' programs read, found by running everything once.

It runs in the working directory, which must be empty. A key that a user has named, such as a feature, is `*`.
"""

import re
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

import skewless
from skewless.jobs.streaming.job.metrics import serving_metrics
from skewless.jobs.streaming.job.silent_sources import AwaitedSource
from skewless.jobs.streaming.job.status import JobStatus
from tests.support.cli import summary_of
from tests.support.kafka_cluster import Kafka
from tests.support.ports import free_port
from tests.support.service import Service

_FEED = ". --scene feed"
_COMMANDS = [
    "validate .",
    "plan .",
    "test .",
    "catalog .",
    "fit .",
    f"backfill {_FEED} --rows data/requests.csv --out out/features.parquet",
    f"replay {_FEED} --rows data/requests.csv --state state",
    f"samples {_FEED} --state state --until 2025-03-02 --out out/samples.parquet",
    f"samples {_FEED} --state state --until 2025-03-03 --from 2025-03-01 --out out/days",
    f"check {_FEED} --state state --out out/report",
    f"explain {_FEED} --state state --request-id r1 --feature item_ctr --candidate item_id=5",
    f"advise {_FEED} --state state",
    f"monitor {_FEED} --state state --since 2025-03-01 --until 2025-03-02 --out out/monitor",
    "materialize . --state state",
    "backup --state state --out out/backup.tar",
    "restore --from out/backup.tar --state restored",
    "rebuild --state restored",
]
_AFTER_AN_EDIT = [
    "plan . --against restored --fail-on never",
    "apply . --state restored",
    "rollback --state restored",
    "gc --state restored --now 2026-01-01",
    "forget --state restored --key user_id=u1",
]
_FITTED = "fitted: {prices: {fit: scale, source: items, of: price}}\n"
_EDIT = "scenes: {more: {candidate: {item_id: int64}, features: [item_price]}}\n"
_REQUEST = {"request": {"user_id": "u1", "device": "ios"}, "candidates": {"item_id": [7]}}


def output_surface() -> set[str]:
    keys = {"json init": [summary_of("init", ".")]}
    Path("fitted.yaml").write_text(_FITTED)
    summary_of("fit", ".")
    for command in _COMMANDS:
        keys.setdefault(f"json {command.split()[0]}", []).append(summary_of(*command.split()))
    Path("data/shows.csv").write_text("".join(Path("data/shows.csv").read_text().splitlines(True)[::2]))
    keys["json check"].append(summary_of(*f"check {_FEED} --state state --out out/report".split(), status=1))
    keys |= {f"json stream {job}": [summary] for job, summary in _stream_summaries()}
    Path("more.yaml").write_text(_EDIT)
    for command in _AFTER_AN_EDIT:
        keys.setdefault(f"json {command.split()[0]}", []).append(summary_of(*command.split()))
    with skewless.Online(plan := skewless.load("."), "state") as online:
        online.request("feed", *_REQUEST.values())
        keys["stats"] = [online.stats()]
    names = {"feed", "more", "clicked", "prices", *plan.sources, *plan.groups, *plan.about["feature"]}
    names |= {name for scene in plan.scenes.values() for name in (*scene.columns, *scene.labels, *scene.win)}
    names |= {name for source in plan.sources.values() for name in source.columns}
    lines = {f"{label} gives {path}" for label, values in keys.items() for path in _paths(values, "", names)}
    texts = [_service_metrics(), _stream_metrics(), Path("out/monitor/monitor.prom").read_text()]
    return lines | {line for text in texts for line in _metrics(text)}


def _paths(value: object, path: str, names: set[str]) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, path, names)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_fixed = re.fullmatch("[a-z_][a-z_0-9]*", key) and not re.fullmatch("[0-9a-f]{16}", key)
            own = path + (key if is_fixed and (key not in names or not path) else "*")
            yield own
            yield from _paths(item, f"{own}.", names)


def _stream_summaries() -> Iterator[tuple[str, dict]]:
    definitions = Path("skewless.yaml").read_text()
    Path("skewless.yaml").write_text(
        re.sub(r"( +)path: data/(\w+)\.csv.*", r"\g<0>\n\1topic: \2", definitions)
    )
    with closing(Kafka()) as kafka:
        row = {"request_id": "r1", "user_id": "u1", "item_id": 5, "position": 0, "dwell_s": 1.0}
        for topic in ("shows", "clicks", "items"):
            kafka.send(topic, [row | {"ts": "2025-03-01T10:00:01Z"}], partition=0)
        common = (".", "--state", "state", *kafka.arguments, "--until-idle", "500ms")
        yield "ingest", summary_of("stream", "ingest", *common)
        yield "samples", summary_of("stream", "samples", *common, "--scene", "feed", "--out", "out/streamed")


def _service_metrics() -> str:
    with Service(".", "state") as service:
        service.post("scenes/feed/features", _REQUEST)
        return service.get("/metrics").body.decode()


def _stream_metrics() -> str:
    status, address = JobStatus(), ("127.0.0.1", free_port())
    status.counts.update(["messages", "fenced", "impressions", "samples", "written", "verified"])
    status.counts.update(
        f"{name}.clicks" for name in ("rows", "bad_rows", "applied", "label_gap", "future_rows")
    )
    status.counts.update(["left_out.no_win", "labels.clicked.matched", "late.impressions"])
    status.lag, status.watermark_ms, status.plan = {"clicks[0]": 1, "a.log": 1}, 0, "0" * 16
    status.awaited_sources = [AwaitedSource("clicks", "clicks", 0, True)]
    with (
        serving_metrics(status, address),
        urllib.request.urlopen("http://{}:{}/metrics".format(*address)) as reply,
    ):
        return reply.read().decode()


def _metrics(text: str) -> Iterator[str]:
    for family in text_string_to_metric_families(text):
        yield f"metric {family.name} is a {family.type}"
        for sample in family.samples:
            yield from (f"metric {sample.name} has the label {label}" for label in sample.labels)
