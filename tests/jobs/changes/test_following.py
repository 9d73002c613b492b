import threading
from concurrent.futures import ThreadPoolExecutor

from skewless.jobs.stream.following import follow_ingest
from skewless.jobs.stream.specs import IngestJob
from skewless.online.kafka.cluster import Cluster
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
