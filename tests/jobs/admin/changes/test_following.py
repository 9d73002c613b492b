import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skewless.errors import StoreUnavailable
from skewless.jobs.streaming.job.specs import StreamSamplesJob
from skewless.jobs.streaming.job.status import JobStatus
from skewless.jobs.streaming.plan_switching import samples_under_live_plans
from skewless.online.kafka.cluster import BrokersAway, Cluster
from skewless.online.state.folder import StateFolder
from skewless.online.state.log_claims import read_claims
from tests.support.cli import refusal_of, run
from tests.support.waiting import eventually


def samples_job(now, **options):
    now.definitions["sources"]["shows"]["topic"] = "shows"
    plan, cluster = now.write(), Cluster("127.0.0.1:1", {})
    now.online().close()
    return StreamSamplesJob(
        plan=plan,
        project=now.folder,
        state=now.state,
        cluster=cluster,
        scene="feed",
        out_topic="out",
        **options,
    )


def test_samples_start_under_the_applied_plan_and_claim_its_logs(now):
    job, status = samples_job(now), JobStatus(watermark_ms=now.now_ms)
    now.definitions["scenes"]["feed"]["impressions"]["within"] = "1h"
    new = now.write()
    run("apply", now.folder, "--state", now.state)

    assert samples_under_live_plans(job, status, threading.Event(), lambda job, _: job.plan) == new
    [claim] = read_claims(StateFolder(now.state)).values()
    assert (claim.scene, (now.now_ms - claim.from_ms) // 60_000) == ("feed", 60)


def test_an_eager_job_holds_off_another_join_and_outlives_its_scene(now):
    job, ran, stop = samples_job(now, eager=True), [], threading.Event()
    scene, apply = now.definitions["scenes"]["feed"], ["apply", now.folder, "--state", now.state]

    def runner(job, interrupt):
        ran.append(job.plan.fingerprint)
        interrupt.wait()

    with ThreadPoolExecutor() as pool:
        following = pool.submit(samples_under_live_plans, job, JobStatus(), stop, runner)
        try:
            eventually(lambda: ran or following.done())
            now.add("week", "clicks", "item", agg="count", windows=["7d"])
            wider = now.write()
            run(*apply)
            eventually(lambda: len(ran) == 2)
            scene["impressions"]["within"] = "1h"
            now.write()
            assert "nothing was switched: with --eager" in refusal_of(*apply)
            del scene["impressions"]
            now.write()
            run(*apply)
        finally:
            stop.set()
    assert (following.result(), ran) == (None, [job.plan.fingerprint, wider.fingerprint])


@pytest.mark.parametrize("outage", [BrokersAway, StoreUnavailable])
def test_an_outage_stops_a_job_that_is_starting_but_not_one_that_is_switching(now, outage):
    job, ran, stop = samples_job(now), [], threading.Event()

    def runner(job, interrupt):
        ran.append(job.plan.fingerprint)
        if len(ran) == 2:
            interrupt.wait()
        if len(ran) < 4:
            raise outage("down")

    with pytest.raises(outage):
        samples_under_live_plans(job, JobStatus(), stop, runner)
    with ThreadPoolExecutor() as pool:
        following = pool.submit(samples_under_live_plans, job, JobStatus(), stop, runner)
        try:
            eventually(lambda: len(ran) == 2)
            now.add("week", "clicks", "item", agg="count", windows=["7d"])
            wider = now.write()
            run("apply", now.folder, "--state", now.state)
            following.result(timeout=120)
        finally:
            stop.set()
    assert ran[2:] == [wider.fingerprint] * 2
