"""Projects whose history is also on Kafka, and the streaming commands run on them."""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import yaml

import skewless
from skewless.clock import wall_clock_ms
from skewless.jobs.project.demo.traffic import simulate
from skewless.offline.io.writers.files import write_table
from skewless.offline.lookup.history import History
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.columns.arrow import to_arrow
from tests.support.cli import run, summary_of
from tests.support.kafka_cluster import Kafka
from tests.support.timeline import to_ms

ROOT = Path(__file__).parents[2]
LATENESS_MS = 60_000


@dataclass(frozen=True)
class Traffic:
    """`state` has the stage logs of a replay. `messages` are by topic, out of order by up to the lateness."""

    project: Path
    scene: str
    state: Path
    messages: dict[str, list]
    until_ms: int

    def send(self, kafka: Kafka, start: float = 0, stop: float = 1) -> None:
        """The messages between two shares of the traffic's time."""
        times = [time_ms for messages in self.messages.values() for time_ms, _ in messages]
        first_ms, last_ms = (
            sorted(times)[int(start * len(times))],
            sorted([*times, 2**62])[int(stop * len(times))],
        )
        for topic, messages in self.messages.items():
            kafka.send(topic, [message for time_ms, message in messages if first_ms <= time_ms < last_ms])

    def ingest(self, kafka: Kafka, state: Path) -> list:
        return ["stream", "ingest", self.project, "--state", state, *kafka.arguments]

    def samples(self, kafka: Kafka, out: Path) -> list:
        scene = ["--scene", self.scene, "--state", self.state, "--out", out]
        return ["stream", "samples", self.project, *scene, *kafka.arguments]

    @property
    def to_the_end(self) -> list:
        return ["--until-idle", "1s", "--until", self.until_ms]

    def assert_same_samples(self, out: Path, summary: dict) -> None:
        batch = out.with_name("batch.parquet")
        scene = ["--scene", self.scene, "--state", self.state, "--until", self.until_ms]
        expected = summary_of("samples", self.project, *scene, "--out", batch)
        order = [
            (name, "ascending") for name in ("request_id", *skewless.load(self.project).scene(self.scene).key)
        ]
        assert pq.read_table(out).sort_by(order).equals(pq.read_table(batch).sort_by(order))
        assert expected["verified"] == expected["samples"] > 0
        for count in ("impressions", "samples", "verified", "left_out"):
            assert summary[count] == expected[count]
        assert summary["late"] == {}

    def assert_sound_store(self, state: Path, store: str | None = None) -> None:
        """Serves from what was ingested, at the end of the traffic, and has `check` recompute it."""
        plan = skewless.load(self.project)
        scene, history = plan.scene(self.scene), History(plan)
        for name, leaf in plan.sources.items():
            assert len(StateReader(state).archived(leaf)) == len(history.rows(leaf)), name
        shown = history.rows(scene.impressions.source)
        raw = {name: to_arrow(column).to_pylist() for name, column in shown.columns.items()}
        with skewless.Online(plan, state, store=store) as online:
            for row in range(0, len(shown), len(shown) // 25):
                request = {name: raw[name][row] if name in raw else "x" for name in scene.request}
                candidates = {name: raw[name][row : row + 8] for name in scene.candidate}
                online.won(online.request(self.scene, request, candidates))
        command = ["check", self.project, "--scene", self.scene, "--state", state]
        report = summary_of(*command, "--out", state.with_name("report"))
        assert report["rows"] > 100 and report["mismatched_rows"] == 0


def demo_traffic(folder: Path, kafka: Kafka, requests: int = 400) -> Traffic:
    """It ends a little before now, so that a store which is filled now holds it in its windows."""
    definitions = yaml.safe_load((ROOT / "skewless/jobs/project/demo/skewless.yaml").read_text())
    tables, messages = simulate(requests, seed=1), {}
    shift_ms = _shift_to_now(max(map(to_ms, tables["clicks"]["received_at"].to_pylist())))
    tables = {name: _shifted(table, shift_ms) for name, table in tables.items()}
    for name, source in definitions["sources"].items():
        source["topic"] = kafka.topic(name)
        write_table(tables[name], folder / "project" / source["path"])
        rows = tables[name].to_pylist()
        timed = [(to_ms(row[source["time"]]), json.dumps(row, default=str).encode()) for row in rows]
        messages[source["topic"]] = _shuffled(timed)
    write_table(tables["requests"], folder / "requests.parquet")
    return _replayed(folder, definitions, "feed", messages, ["--rows", folder / "requests.parquet"])


def ranklens_traffic(folder: Path, kafka: Kafka, lists: int) -> Traffic:
    """The films, and the first `lists` with their clicks, on one mixed topic."""
    data = Path(os.environ.get("SKEWLESS_DATA", ROOT.parent / "shared" / "data")) / "ranklens"
    if not data.is_dir():
        pytest.skip("needs the folder ranklens in $SKEWLESS_DATA; see examples/ranklens/README.md")
    with gzip.open(data / "events.jsonl.gz") as lines:
        events = list(map(json.loads, lines))
    rankings = sorted((e for e in events if e["event"] == "ranking"), key=lambda e: int(e["timestamp"]))
    kept = {ranking["id"] for ranking in rankings[:lists]}
    events = [e for e in events if e["event"] == "item" or e.get("ranking", e["id"]) in kept]
    shift_ms = _shift_to_now(max(int(event["timestamp"]) for event in events))
    events = [event | {"timestamp": int(event["timestamp"]) + shift_ms} for event in events]
    timed = [(event["timestamp"], json.dumps(event, separators=(",", ":")).encode()) for event in events]
    (folder / "project/data").mkdir(parents=True)
    (folder / "project/data/events.jsonl.gz").write_bytes(gzip.compress(b"\n".join(m for _, m in timed), 1))
    definitions, topic = yaml.safe_load((ROOT / "examples/ranklens/skewless.yaml").read_text()), kafka.topic()
    for source in definitions["sources"].values():
        source["topic"] = topic
    return _replayed(folder, definitions, "films", {topic: _shuffled(timed)}, [])


@contextmanager
def started(*arguments: object):
    """The command in a process group of its own, which is killed on the way out."""
    command = [sys.executable, "-m", "skewless", *map(str, arguments), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finished(process: subprocess.Popen, *, stop: bool = False) -> dict:
    if stop:
        process.terminate()
    out, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return json.loads(out)


def _replayed(folder: Path, definitions: dict, scene: str, messages: dict, rows: list) -> Traffic:
    (folder / "project/skewless.yaml").write_text(yaml.safe_dump(definitions, sort_keys=False))
    run("replay", folder / "project", "--scene", scene, "--state", folder / "state", *rows)
    last_ms = max(time_ms for timed in messages.values() for time_ms, _ in timed)
    return Traffic(folder / "project", scene, folder / "state", messages, last_ms + 3_600_000)


def _shuffled(timed: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    rng = random.Random(7)
    return sorted((time_ms + rng.randrange(LATENESS_MS), message) for time_ms, message in timed)


def _shift_to_now(last_ms: int) -> int:
    return wall_clock_ms() - 10 * LATENESS_MS - last_ms


def _shifted(table: pa.Table, shift_ms: int) -> pa.Table:
    shift = pa.scalar(shift_ms, pa.duration("ms"))
    columns = [
        pc.add(column, shift) if pa.types.is_timestamp(column.type) else column for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)
