"""Plants every cause, singly and in pairs, through the real online path. Each case has an item of its own."""

import itertools
import random
from collections import Counter

import pytest

import skewless
from skewless.consistency.check.explanations import explain
from skewless.consistency.check.run import check
from skewless.feature_defs.parsing.schema.tolerances import CAUSES
from skewless.jobs.admin.materialize import materialize
from skewless.offline.engines.selection import Compute
from skewless.offline.engines.time_ranges import Span
from skewless.offline.lookup.history import History
from tests.support.engines import checked
from tests.support.projects import write_project
from tests.support.tampering import transplant

NOW_MS, HOUR_MS = 1_700_000_000_000, 3_600_000
CORRECTED = Span(NOW_MS - 12 * HOUR_MS, NOW_MS - 11 * HOUR_MS)  # No other cause has events then.
PLANTED = [cause for cause in CAUSES if cause != "unexplained"]
CASES = [*itertools.combinations(PLANTED, 1), *itertools.combinations(PLANTED, 2), (), ()] * 3


def definitions(with_id, limit):
    columns = {"id": "int64", "item": "int64", "amount": "float64"}
    source = {"kind": "events", "time": {"column": "ts", "unit": "ms"}, "columns": columns}
    total = {"agg": "sum", "of": "amount", "where": f"amount < {limit}", "windows": ["1d"]}
    return {
        "sources": {"orders": source | ({"id": "id", "dedupe_for": "1ms"} if with_id else {})},
        "groups": {"spending": {"source": "orders", "key": ["item"], "features": {"total": total}}},
        "features": {"doubled": "total_1d * 2"},
        "scenes": {"s": {"request": {"item": "int64"}, "features": ["doubled"], "when_unavailable": "empty"}},
    }


class World:
    def __init__(self, seed, with_id):
        self.random, self.with_id, self.ids = random.Random(seed), with_id, itertools.count()
        self.offline, self.on_time, self.late, self.unarchived = [], [], [], []

    def event(self, item, low=1, high=1000):
        age_ms = self.random.randrange(10) * HOUR_MS + self.random.randrange(1, 600_000)
        return {
            "id": next(self.ids),
            "item": item,
            "ts": NOW_MS - age_ms,
            "amount": self.random.uniform(low, high),
        }

    def on_both_sides(self, event):
        self.offline.append(event)
        self.on_time.append(event)

    def plant(self, item, causes):
        for _ in range(self.random.randrange(1, 6)):
            self.on_both_sides(self.event(item))
        for cause in causes:
            getattr(self, cause)(item)

    def late_data(self, item):
        self.offline.append(event := self.event(item))
        self.late.append(event)

    def missing_online(self, item):
        self.offline.append(self.event(item))

    def missing_offline(self, item):
        self.on_time.append(self.event(item))

    def changed_data(self, item):
        self.on_time.append(event := self.event(item))
        self.offline.append({**event, "amount": self.random.uniform(1, 1000)})

    def correction(self, item):
        event = self.event(item) | {"ts": self.random.randrange(*CORRECTED)}
        self.on_time.append(event)
        self.offline.append({**event, "amount": self.random.uniform(1, 1000)})

    def duplicate(self, item):
        self.on_both_sides(event := self.event(item))
        resent = {**event, "ts": event["ts"] - 5} if self.with_id else event
        self.random.choice([self.offline, self.on_time]).append(resent)

    def definition_changed(self, item):
        self.on_both_sides(self.event(item, 1.1e6, 1.9e6))

    def store_fault(self, item):
        self.unarchived.append(self.event(item))

    def rounding(self, item):
        self.on_time.append(event := self.event(item, 8e5, 9e5))
        self.offline.append({**event, "amount": event["amount"] * (1 + 2e-14)})


def run(folder, cases, seed, with_id):
    world, state = World(seed, with_id), folder / "state"
    for item, causes in enumerate(cases):
        world.plant(item, [cause for cause in causes if cause != "degraded"])
    world.random.shuffle(world.offline)
    served_by = write_project(folder, definitions(with_id, 1e6), {"orders": world.offline})
    for path, events in ((state, world.on_time), (folder / "twin", world.on_time + world.unarchived)):
        with skewless.Online(served_by, path, clock=lambda: NOW_MS) as online:
            online.ingest("orders", events)
    transplant(served_by.groups["spending"], folder / "twin", state)
    with skewless.Online(served_by, state, clock=lambda: NOW_MS) as online:
        for item, causes in enumerate(cases):
            deadline_ms = 1e-9 if "degraded" in causes else None
            served = online.request("s", {"item": item}, request_id=str(item), deadline_ms=deadline_ms)
            assert served.degraded == ("degraded" in causes)
            online.won(served)
        online.ingest("orders", world.late)
    materialize(History(served_by), Compute(), state, span=CORRECTED)
    limit = 2e6 if any("definition_changed" in causes for causes in cases) else 1e6
    return write_project(folder, definitions(with_id, limit), {"orders": world.offline}), state


def expected(causes):
    """A degraded request read nothing, so nothing in the data had a part in its value."""
    return set(causes) & {"degraded", "definition_changed"} if "degraded" in causes else set(causes)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "with_id"), [(1, False), (2, True)])
def test_every_planted_fault_gets_its_cause_and_no_other(tmp_path, seed, with_id):
    assert sum(map(len, CASES)) >= 200
    plan, state = run(tmp_path, CASES, seed, with_id)
    history = History(plan)

    wrong = {}
    for item, causes in enumerate(CASES):
        [winner] = explain(plan, "s", state, history, request_id=str(item), feature="doubled")
        found = {(root["cause"], root["feature"]) for root in winner["values"]["doubled"]["causes"]}
        if found != {(cause, "total_1d") for cause in expected(causes)}:
            wrong[item] = causes, found
    assert wrong == {}

    report = checked(plan, "s", state)
    counts = Counter(cause for causes in CASES for cause in expected(causes))
    assert report.features["doubled"].causes == report.inputs["total_1d"].causes == counts
    assert Counter({found.cause: found.rows for found in report.findings.values()}) == counts
    assert len(report.findings) == len(PLANTED)
    assert report.mismatched_rows == sum(map(bool, CASES))


@pytest.mark.parametrize("seed", range(4))
def test_a_clean_run_has_no_finding(tmp_path, seed):
    plan, state = run(tmp_path, [()] * 40, seed, with_id=seed % 2)
    report = check(plan, "s", state, History(plan))
    assert (report.passed, report.rows, report.findings) == (True, 40, {})
