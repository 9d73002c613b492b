"""The live join, in small steps and in buckets, against the batch join."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import skewless
from skewless.jobs.streaming.job.specs import StreamSamplesJob
from skewless.jobs.streaming.job.status import JobStatus
from skewless.jobs.streaming.samples.join import channels_of, steps_of
from skewless.jobs.streaming.samples.output_tables import SAMPLES, OutputTables
from skewless.offline.lookup.history import History
from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.samples.build import build_samples
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.hashing import hash_text
from skewless.pipelines.formats.stage_logs.records import RequestRecords, WinRecords
from skewless.pipelines.joins.live.channels import ACTIVITY
from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import KEY, Flow
from tests.cases.test_cases import SAMPLE_CASES, sample_job
from tests.support.runtimes import by_replay, plain_columns, spelled_out
from tests.support.sample_runs import START_MS, feed, record, samples_of, serve
from tests.support.sample_worlds import definitions_of, random_records, random_scene, random_wins
from tests.support.timeline import to_ms

pytestmark = pytest.mark.filterwarnings("ignore::skewless.SkewlessWarning")


class LiveJoin:
    """Runs the steps on dicts. Each record comes up to `lateness_ms` after its time, in a seeded order."""

    def __init__(self, plan, state, *, buckets=1, **options):
        self.job = StreamSamplesJob(plan=plan, project=state, state=state, cluster=None, scene="s", **options)
        self.channels = channels_of(self.job)
        self.steps = steps_of(self.job, self.channels)
        self.stores = [{} for _ in range(buckets)]
        self.status, self.outputs, self.bytes_read = JobStatus(), defaultdict(list), 0
        self._output_tables = OutputTables(self.job, self.channels, state / "scratch")

    def records(self):
        """Each record's time, with a function that sends it."""
        channels, reader, history = self.channels, StateReader(self.job.state), History(self.job.plan)
        for leaf in channels.leaves.values():
            rows = history.read(leaf)
            for row, time_ms in enumerate(rows.time_ms.tolist()):
                yield time_ms, partial(channels.send_source, leaf=leaf, rows=rows.take(np.array([row])))
        batches = [batch for file in reader.log_files("s") for batch in reader.log_batches(file)]
        requests = [batch.records for batch in batches if isinstance(batch.records, RequestRecords)]
        times = {
            call: int(time) for part in requests for call, time in zip(part.call, part.time_ms, strict=True)
        }
        for batch in batches:
            if isinstance(batch.records, RequestRecords | WinRecords):
                for row, call in enumerate(batch.records.call):
                    one = batch._replace(records=one_record(batch.records, row))
                    yield times[call], partial(channels.send_log, batch=one, read_at_ms=times[call])

    def play(self, until_ms, seed=0, lateness_ms=5, steps=6):
        rng = random.Random(seed)
        timed = sorted(
            ((time + rng.randint(0, lateness_ms), send) for time, send in self.records()), key=lambda p: p[0]
        )
        cuts = sorted(rng.choices(range(len(timed) + 1), k=steps))
        final_ms = until_ms + self.channels.slack_ms
        for start, stop in zip([0, *cuts], [*cuts, len(timed)], strict=True):
            reached_ms = timed[stop][0] - lateness_ms if stop < len(timed) else final_ms
            self.step([send for _, send in timed[start:stop]], min(reached_ms, final_ms))
        return self

    def step(self, sends, watermark_ms):
        flow = Flow()
        for send in sends:
            send(flow)
        for step in self.steps:
            keyed = [name for name in step.inputs if not name.startswith(ACTIVITY)]
            taken = {name: flow.receive(name, self.channels.layouts[name]) for name in keyed}
            for bucket, store in enumerate(self.stores):
                for name, rows in taken.items():
                    flow.send(name, rows.where(hash_text(rows[KEY]) % len(self.stores) == bucket))
                state = PendingState(lambda keys, store=store: self._read(store, keys))
                step.run(state, flow, watermark_ms)
                store.update(state.changes)
        for name, table in self._output_tables.outputs(flow, watermark_ms):
            self.outputs[name].append(table)
        self.status.counts.update(flow.counts)

    def rows(self, name=SAMPLES):
        return [row for table in self.outputs[name] for row in table.to_pylist()]

    def held_keys(self):
        return [
            key for store in self.stores for key, value in store.items() if value and b"watermark" not in key
        ]

    def _read(self, store, keys):
        values = [store.get(key) or None for key in keys]
        self.bytes_read += sum(map(len, filter(None, values)))
        return values


def one_record(records, row):
    def one(value):
        if isinstance(value, dict):
            return {name: one(column) for name, column in value.items()}
        return value.slice(row, row + 1) if isinstance(value, Column) else value[row : row + 1]

    return replace(records, **{name: one(value) for name, value in vars(records).items()})


def random_world(folder, seed):
    rng = random.Random(seed)
    definitions = definitions_of(random_scene(rng))
    scene = definitions["scenes"]["s"]
    scene["labels"] |= {"top": {"of": "position == 1"}}
    scene["labels"] |= {"top_read": {"source": "clicks", "after": "top", "within": "9ms", "match": ["user"]}}
    if seed % 2:
        scene["negatives"] = {"label": "clicked", "rate": 0.5}
    if seed % 3 == 0:
        for name in ("shows", "clicks"):
            definitions["sources"][name] |= {"id": "id", "dedupe_for": "7ms"}
    ids = [None, *map(str, range(60))]
    data = {
        "shows": random_records(rng, 100, 25, position=[None, 1, 2], id=ids),
        "clicks": random_records(rng, 150, 40, dwell=[None, 0.1, 0.2, 1e17, -1e17], id=ids),
    }
    prices = [record(None, rng.choice([-1, 2, 10]), rng.randrange(20), price=float(n)) for n in range(9)]
    state = serve(folder, definitions, random_wins(rng), {"items": prices})
    selected = tuple(rng.sample(list(scene["labels"]), rng.randint(1, 6)))
    until_ms = START_MS + rng.choice([30, 45, 1000])
    batch = samples_of(folder, definitions, data, until_ms=until_ms, labels=selected)
    return skewless.load(folder / "project"), state, selected, until_ms, batch


def unordered(rows):
    return sorted(map(repr, rows))


def reasons(left_out):
    """A win that comes after its too early impression was settled is not there to be too early for."""
    counts = Counter(left_out)
    counts["no_win"] += counts.pop("too_early", 0)
    return +counts


@pytest.mark.parametrize("seed", range(12))
def test_samples_and_counts_are_those_of_the_batch_join(tmp_path, seed):
    plan, state, selected, until_ms, batch = random_world(tmp_path, seed)

    live = LiveJoin(plan, state, labels=selected, buckets=1 + seed % 3).play(until_ms, seed)

    summary = live.status.samples_summary()
    assert unordered(live.rows()) == unordered(batch.table.to_pylist())
    assert reasons(summary["left_out"]) == reasons(batch.summary["left_out"])
    assert (summary["verified"], summary["late"]) == (batch.summary["samples"], {})
    live.step([], START_MS + 10**6)
    assert live.held_keys() == []


@pytest.mark.parametrize("seed", range(12, 18))
def test_the_last_correction_of_an_eager_sample_is_the_batch_sample(tmp_path, seed):
    plan, state, selected, _, _ = random_world(tmp_path, seed)
    until_ms = START_MS + 10**6
    batch = build_samples(plan, "s", History(plan), state=state, until_ms=until_ms, labels=selected)

    live = LiveJoin(plan, state, labels=selected, eager=True, buckets=2).play(until_ms, seed)

    last = {}
    for row in live.rows():
        before = last.get(row["sample_id"])
        assert row["correction"] == (before is not None and before["weight"] > 0)
        assert before is None or row["revision"] > before["revision"]
        assert row["revision"] or not row.get("clicked")
        last[row["sample_id"]] = row
    kept = [{name: row[name] for name in batch.table.column_names} for row in last.values() if row["weight"]]
    assert unordered(kept) == unordered(batch.table.to_pylist())
    assert reasons(live.status.samples_summary()["left_out"]) == reasons(batch.summary["left_out"])


@pytest.mark.parametrize(
    ("defs", "case"), [case for case in SAMPLE_CASES if case.values[1].get("logs", True)]
)
def test_the_shared_cases(tmp_path, defs, case):
    job = sample_job(tmp_path, defs, case)
    by_replay(job)

    live = LiveJoin(job.plan, job.state, labels=case.get("labels")).play(case["until"], steps=2)

    order = [(name, "ascending") for name in ("request_id", *job.scene.key, "request_time")]
    tables = live.outputs[SAMPLES]
    found = plain_columns(pa.concat_tables(tables).sort_by(order), case["expect"]) if tables else None
    assert spelled_out(found or {name: [] for name in case["expect"]}) == spelled_out(case["expect"])


def sends_by_time(tmp_path, wins, data, definitions=None, **options):
    definitions = definitions or feed()
    state = serve(tmp_path, definitions, wins)
    samples_of(tmp_path, definitions, data)
    live, sends = LiveJoin(skewless.load(tmp_path / "project"), state, **options), defaultdict(list)
    for time_ms, send in live.records():
        sends[time_ms - START_MS].append(send)
    return live, sends


def test_a_straggling_click_counts_while_its_sample_is_open_and_is_set_aside_after(tmp_path):
    shows, clicks = [record("a", 1, 10), record("b", 1, 10)], [record("a", 1, 20), record("b", 1, 21)]
    wins = [record("a", 1, 0), record("b", 1, 0)]
    live, sends = sends_by_time(tmp_path, wins, {"shows": shows, "clicks": clicks})

    live.step(sends[0] + sends[10], START_MS + 2000)
    assert live.rows() == []
    live.step(sends[20], START_MS + 2011)
    live.step(sends[21], START_MS + 2012)

    assert {row["request_id"]: row["clicked"] for row in live.rows()} == {"a": 1, "b": 0}
    assert [row["request_id"] for row in live.rows("late/label-clicked")] == ["b"]
    assert live.status.samples_summary()["late"] == {"label_events": 1}


def test_an_eager_sample_leaves_once_it_has_its_win_and_is_corrected_by_an_earlier_impression(tmp_path):
    wins, shows = (
        [record("a", 1, 0), record("b", 1, 1)],
        [record("a", 1, 10), record("b", 1, 11), record("b", 1, 9)],
    )
    live, sends = sends_by_time(tmp_path, wins, {"shows": shows}, eager=True)

    def after(sent, watermark_ms):
        live.outputs.clear()
        live.step(sent, watermark_ms)
        times = [(row, to_ms(row["impression_time"]) - START_MS) for row in live.rows()]
        return [(row["request_id"], ms, row["revision"], row["correction"]) for row, ms in times]

    assert after(sends[0] + sends[10] + sends[11], START_MS - 60_000) == [("a", 10, 0, False)]
    assert after(sends[1], START_MS - 60_000) == [("b", 11, 0, False)]
    assert after(sends[9], START_MS + 12) == [("b", 9, 1, True)]
    assert after([], START_MS + 10**6) == live.held_keys() == []


def test_late_impressions_and_stage_records_are_counted_and_kept(tmp_path):
    wins = [record("a", 1, 0), record("b", 1, 1), record("c", 1, 2)]
    live, sends = sends_by_time(tmp_path, wins, {"shows": [record("a", 1, 10), record("b", 1, 500)]})

    live.step(sends[0], START_MS + 11)
    live.step(sends[10] + sends[500], START_MS + 5000)
    live.step([*sends[1], sends[2][1]], START_MS + 10**6)

    summary = live.status.samples_summary()
    assert summary["left_out"] == {"arrived_late": 1, "no_win": 1}
    assert (summary["late"], summary["request_lost"]) == (
        {"impressions": 1, "requests": 1, "wins": 1},
        {"wins": 1},
    )
    kept = {name: [row["request_id"] for row in live.rows(name)] for name in live.outputs}
    assert kept == {
        "late/shows": ["a"],
        "no_win/impressions": ["b"],
        "late/stage-requests": ["b"],
        "late/stage-wins": ["b"],
        "request_lost/stage-wins": ["c"],
    }
    assert live.held_keys() == []


def test_samples_served_under_an_older_plan_get_the_present_features(tmp_path):
    prices = [record(None, 1, -5, price=3.0)]
    state = serve(tmp_path, feed(), [record("a", 1, 0)], {"items": prices})
    changed = feed(features=["clicks_1h", "triple"]) | {"features": {"triple": "price * 3"}}
    batch = samples_of(tmp_path, changed, {"shows": [record("a", 1, 10)], "items": prices})

    live = LiveJoin(skewless.load(tmp_path / "project"), state).play(START_MS + 10**6)

    assert live.rows() == batch.table.to_pylist()
    assert [(row["triple"], row["verified"]) for row in live.rows()] == [(9.0, True)]


def test_a_step_reads_no_more_state_when_the_windows_hold_more(tmp_path):
    labels = {"clicked": {"source": "clicks", "within": "7d", "match": ["user"]}}
    definitions = feed(impressions={"source": "shows", "within": "1d"}, labels=labels)
    shows = [record(f"r{n}", 1, n * 1000, user=f"u{n}") for n in range(120)]
    live, sends = sends_by_time(tmp_path, shows, {"shows": shows, "clicks": shows}, definitions)

    read = []
    for after_ms in sorted(sends):
        live.bytes_read = 0
        live.step(sends[after_ms], START_MS + after_ms + 1)
        read.append(live.bytes_read)

    held_bytes = sum(map(len, live.stores[0].values()))
    assert live.status.counts["labels.clicked.matched"] == 120
    assert max(read) < held_bytes / 20
