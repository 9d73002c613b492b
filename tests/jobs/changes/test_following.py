import threading
from concurrent.futures import ThreadPoolExecutor

from skewless.jobs.stream.following import follow_ingest, follow_samples
from skewless.jobs.stream.specs import IngestJob, SamplesJob
from skewless.jobs.stream.status import Status
from skewless.online.claims import claims
from skewless.online.kafka.cluster import Cluster
from skewless.online.state_folder import StateFolder
from tests.support.cli import run
from tests.support.waiting import eventually


def test_a_stream_job_goes_on_under_each_plan_that_is_applied(now):
    now.definitions["sources"]["clicks"]["topic"] = "clicks"
    old, ran, stop = now.write(), [], threading.Event()
    now.online().close()
    job = IngestJob(plan=old, project=now.folder, state=now.state, cluster=Cluster("127.0.0.1:1", {}))

    def runner(job, interrupt):
        ran.append(job.plan.fingerprint)
        interrupt.wait()

    with ThreadPoolExecutor() as pool:
        following = pool.submit(follow_ingest, job, stop, runner)
        try:
            eventually(lambda: ran or following.done())
            now.add("week", "clicks", "item", agg="count", windows=["7d"])
            new = now.write()
            run("apply", now.folder, "--state", now.state)
            eventually(lambda: len(ran) == 2 or following.done())
        finally:
            stop.set()
    assert (following.result(), ran) == (None, [old.fingerprint, new.fingerprint])


def test_samples_follow_new_features_but_not_another_join_and_claim_their_logs(now):
    now.definitions["sources"]["shows"]["topic"] = "shows"
    old = now.write()
    now.online().close()
    cluster, status = Cluster("127.0.0.1:1", {}), Status(watermark_ms=now.now_ms)
    job = SamplesJob(
        plan=old, project=now.folder, state=now.state, cluster=cluster, scene="feed", out_topic="out"
    )

    def plan_run_after_apply():
        now.write()
        run("apply", now.folder, "--state", now.state)
        return follow_samples(job, status, threading.Event(), lambda job, _: job.plan.fingerprint)

    now.add("week", "clicks", "item", agg="count", windows=["7d"])
    assert plan_run_after_apply() == now.write().fingerprint
    now.definitions["scenes"]["feed"]["impressions"]["within"] = "1h"
    assert plan_run_after_apply() == old.fingerprint
    [claim] = claims(StateFolder(now.state)).values()
    assert (claim.scene, (now.now_ms - claim.from_ms) // 60_000) == ("feed", 30)
