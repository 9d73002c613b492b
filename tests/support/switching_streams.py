"""Running stream jobs through an `apply` and a `rollback`, on either runner, behind TLS and a login."""

import http.client
import re
from contextlib import closing, contextmanager

import pyarrow.parquet as pq
import yaml

import skewless
from tests.support import taps
from tests.support.cli import summary_of
from tests.support.kafka_gateway import Gateway
from tests.support.ports import free_port
from tests.support.projects import write_project
from tests.support.sample_runs import START_MS, feed, record
from tests.support.streams import started
from tests.support.waiting import eventually

_PATIENCE_S = 400
OPERATORS = """import skewless

@skewless.operator("(x: int64) -> int64", version=1, arrays="numpy")
def tripled(x):
    return 3 * x
"""


class Job:
    def __init__(self, process, port):
        self._process, self._port = process, port

    def metrics(self) -> dict:
        """By name and label values."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
        series = re.findall(r"^skewless_stream_(\w+)(\S*) (\S+)$", text, re.MULTILINE)
        return {(name, *re.findall('"(.*?)"', labels)): float(value) for name, labels, value in series}

    def wait_for(self, condition) -> None:
        def is_met():
            assert self._process.poll() is None, self._process.stderr.read()
            return condition()

        eventually(is_met, despite=(ConnectionError, skewless.StateError), timeout_s=_PATIENCE_S)

    def wait_for_metrics(self, wanted: dict) -> None:
        self.wait_for(lambda: wanted.items() <= self.metrics().items())

    def switch(self, *command) -> None:
        summary = summary_of(*command)
        assert [f"process {self._process.pid} " in name for name in summary["switched"]] == [True]
        self.wait_for_metrics({("plan", summary["plan"]): 1})


@contextmanager
def running(folder, kafka, *command):
    """Stops the job at the end, and then looks for passwords in all that it has written."""
    port = free_port()
    with (
        closing(Gateway(kafka, folder)) as gateway,
        started("stream", *command, *gateway.arguments, "--metrics", port) as process,
    ):
        yield Job(process, port)
        process.terminate()
        printed = process.communicate(timeout=600)
    assert process.returncode == 0, printed
    written = [path.read_bytes() for path in (folder / "state").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in text for text in [*written, *map(str.encode, printed)])


def assert_ingest_follows(folder, kafka, *engine) -> None:
    project, state = folder / "project", folder / "state"
    plan, buys = taps.project(project, topic := kafka.topic()), kafka.topic()
    kafka.send(topic, [taps.tap(), taps.tap()])
    with running(folder, kafka, "ingest", project, "--state", state, *engine) as job:
        job.wait_for_metrics({("applied_total", "taps"): 2, ("lag_messages", f"{topic}[0]"): 0})
        definitions = yaml.safe_load((project / "skewless.yaml").read_text())
        definitions["sources"]["buys"] = definitions["sources"]["taps"] | {"topic": buys}
        for name, source in (("weekly", "taps"), ("bought", "buys")):
            features = {name: {"agg": "sum", "of": "tripled(k)", "windows": ["7d"]}}
            definitions["groups"][name] = {"source": source, "key": ["k"], "features": features}
            definitions["scenes"]["s"]["features"].append(f"{name}_7d")
        (project / "ops.py").write_text(OPERATORS)
        wider = write_project(project, definitions | {"operators": ["ops"]})

        job.switch("apply", project, "--state", state)
        kafka.send(topic, [taps.tap()])
        kafka.send(buys, [taps.tap()])
        job.wait_for_metrics({("applied_total", "taps"): 3, ("applied_total", "buys"): 1})
        with skewless.Online(wider, state) as online:
            job.wait_for(lambda: online.request("s", {"k": 1}).dense.tolist() == [[3, 9, 3]])

        job.switch("rollback", project, "--state", state)
        kafka.send(buys, [taps.tap()])
        kafka.send(topic, [taps.tap()])
        job.wait_for_metrics({("applied_total", "taps"): 4, ("messages_total",): 5})
    with skewless.Online(plan, state) as online:
        assert online.request("s", {"k": 1}).dense.tolist() == [[4]]


def assert_samples_follow(folder, kafka, *engine) -> None:
    """Requests b and c are clicked after 3 s, and each is open while the label's window changes."""
    project, state, out = folder / "project", folder / "state", folder / "out"
    topics = {name: kafka.topic(name) for name in ("shows", "clicks")}
    project.mkdir()
    (project / "ops.py").write_text(OPERATORS)

    def plan_of(within, **features):
        labels = {"clicked": {"source": "clicks", "within": within}}
        definitions = feed(labels=labels, features=[*features]) | {"features": features, "operators": ["ops"]}
        for name, topic in topics.items():
            definitions["sources"][name]["topic"] = topic
        return write_project(project, definitions, {name: [] for name in definitions["sources"]})

    def show(plan, request_id, after_ms):
        with skewless.Online(plan, state, clock=lambda: START_MS + after_ms) as online:
            online.won(online.request("s", {"user": "u"}, {"item": [2]}, request_id=request_id))
        kafka.send(topics["shows"], [record(request_id, 2, after_ms + 10)])

    def rows():
        return [row for path in sorted(out.glob("part-*")) for row in pq.read_table(path).to_pylist()]

    old = plan_of("2s", thrice="tripled(item)")
    show(old, "a", 0)
    show(old, "b", 5_000)
    kafka.send(topics["clicks"], [record("b", 2, 8_000)])
    timing = ["--lateness", "1s", "--idle", "1s", "--roll", "1ms"]
    place = [project, "--scene", "s", "--state", state, "--out", out]
    with running(folder, kafka, "samples", *place, *timing, *engine) as job:
        job.wait_for_metrics({("samples_total",): 1, ("watermark_seconds",): START_MS / 1000 + 7})

        new = plan_of("5s", thrice="tripled(item)", nine_times="tripled(thrice)")
        job.switch("apply", project, "--state", state)
        show(new, "c", 20_000)
        kafka.send(topics["clicks"], [record("c", 2, 23_000)])
        job.wait_for(lambda: len(rows()) > 1)

        job.switch("rollback", project, "--state", state)
        job.wait_for_metrics({("written_total",): 2, ("left_out_total", "closed_before"): 2})
        show(old, "d", 40_000)
        kafka.send(topics["clicks"], [record("d", 2, 40_020)])
        job.wait_for_metrics({("written_total",): 3, ("verified_total",): 3})

    found = [(row["request_id"], row["clicked"], row["thrice"], row.get("nine_times")) for row in rows()]
    assert found == [("a", 0, 6, None), ("b", 1, 6, 18), ("c", 0, 6, None)]
