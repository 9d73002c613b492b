"""Changes under a real server, while it takes requests and events."""

import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from skewless.clock import wall_clock_ms
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.specs.definitions import DAY_MS
from tests.support.cli import run, summary_of
from tests.support.service import Service
from tests.support.waiting import eventually

PATIENT = ("--deadline", "60s")  # A busy machine may stall for longer than the default.
LOOKUP = {"request": {"user": "u1"}, "candidates": {"item": [1]}}


def answer_of(service, path, body):
    reply = service.post(path, body)
    assert reply.status == 200, reply.body
    return reply.json


def with_last_week(project):
    """Two clicks and a sample, six days old. Gives the plan that served it."""
    project.now_ms = wall_clock_ms() - 6 * DAY_MS
    with project.online() as online:
        project.ingest(online, "clicks", project.click(5), project.click(6))
        project.ingest(online, "items", {"t": project.now_ms - 5, "item": 1, "price": 2.0})
        project.serve(online)
    return project.write()


@pytest.mark.slow
def test_a_feature_is_added_and_another_changed_under_load(project, tmp_path):
    old, answers, done = with_last_week(project), [], threading.Event()

    def request():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            answer = answer_of(service, "scenes/feed/features", {"request_id": f"live{number}", **LOOKUP})
            answer_of(service, "scenes/feed/wins", {"token": answer["token"], "winners": [0]})
            answers.append(answer)

    def ingest():
        while not done.wait(0.02):
            click = {"t": wall_clock_ms() - 1000, "user": "u1", "item": 1, "dwell": 3.0}
            answer_of(service, "sources/clicks/events", {"rows": [click]})

    def has_served(plan):
        return sum(answer["plan"] == plan for answer in answers[-20:]) == 20 or any(
            task.done() for task in load
        )

    with (
        Service(project.folder, project.state, "--workers", 2, *PATIENT) as service,
        ThreadPoolExecutor() as pool,
    ):
        load = [pool.submit(request), pool.submit(ingest)]
        try:
            eventually(lambda: has_served(old.fingerprint))
            week = project.add("week", "clicks", "item", agg="count", windows=["7d"])
            project.definitions["groups"]["by_user"]["features"]["dwell"]["agg"] = "max"
            new = project.write()
            summary = summary_of("apply", project.folder, "--state", project.state)
            eventually(lambda: has_served(new.fingerprint))
        finally:
            done.set()
        assert [task.result() for task in load] == [None, None]
        run("rollback", "--state", project.state)
        assert answer_of(service, "scenes/feed/features", LOOKUP)["plan"] == old.fingerprint

    assert (summary["built"], len(summary["switched"])) == (["by_user", "of_week"], 2)
    for features in (answer["features"] for answer in answers if answer["plan"] == new.fingerprint):
        assert (features[week], features["dwell_1d"]) == ([features["clicks_1d"][0] + 2], [3.0])
    project.data["shows"] += [
        {"request_id": a["request_id"], "item": 1, "t": a["request_time"]} for a in answers
    ]
    project.write()
    out = tmp_path / "samples.parquet"
    run("samples", project.folder, "--scene", "feed", "--state", project.state, "--out", out)
    last_week, *live = pq.read_table(out).to_pylist()
    assert (last_week[week], last_week["verified"], len(live)) == (2, True, len(answers))
    assert all(sample["verified"] and sample[week] == sample["clicks_1d"] + 2 for sample in live)


KILLED_WHEN_READY = """
import os, signal
from skewless.online.state import live_plans
from skewless.jobs.cli import main

wait = live_plans._wait_for_watchers
live_plans._wait_for_watchers = lambda *given: wait(*given) or os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.mark.slow
def test_a_killed_apply_leaves_the_old_plan_serving_and_two_plans_can_serve_side_by_side(project):
    old = with_last_week(project)
    with Service(project.folder, project.state, *PATIENT) as service:
        week = project.add("week", "clicks", "item", agg="count", windows=["7d"])
        new, arguments = project.write(), ["apply", project.folder, "--state", project.state]

        assert subprocess.run([sys.executable, "-c", KILLED_WHEN_READY, *arguments]).returncode == -9
        assert new.fingerprint in (project.state / layout.RELEASES).read_text()
        assert answer_of(service, "scenes/feed/features", LOOKUP)["plan"] == old.fingerprint
        run("plan", project.folder, "--against", project.state, status=1)

        assert summary_of(*arguments, "--beside")["beside"] == [new.fingerprint]
        assert week not in answer_of(service, "scenes/feed/features", LOOKUP)["features"]
        named = answer_of(service, "scenes/feed/features", {**LOOKUP, "plan": new.fingerprint})
        assert named["features"][week] == [2]
