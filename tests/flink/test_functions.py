"""The functions alone, on stand-ins for Flink's keyed state of one bucket."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

from skewless.jobs.streaming.flink.functions import JobRun, RunSteps
from skewless.jobs.streaming.flink.records import Mark, Parcel
from skewless.jobs.streaming.job.specs import StreamSamplesJob
from skewless.online.kafka.cluster import Cluster
from skewless.pipelines.joins.live.dataflow.watermarks import Progress
from tests.support.projects import write_project
from tests.support.sample_runs import feed


def keyed_state():
    books, inbox, join = [None], [], {}
    value = SimpleNamespace(value=lambda: books[-1], update=books.append)
    listed = SimpleNamespace(get=inbox.copy, add=inbox.append, clear=inbox.clear)
    mapped = SimpleNamespace(get=join.get, put_all=join.update, remove=lambda key: join.pop(key, None))
    return SimpleNamespace(
        get_state=lambda _: value, get_list_state=lambda _: listed, get_map_state=lambda _: mapped
    )


def test_a_resumed_join_waits_for_a_reader_that_was_idle_before(tmp_path):
    definitions = feed()
    plan = write_project(tmp_path, definitions, {name: [] for name in definitions["sources"]})
    job = StreamSamplesJob(
        plan=plan, project=tmp_path, state=tmp_path, cluster=Cluster("unused"), scene="s", lateness_ms=0
    )
    state, context = keyed_state(), MagicMock(get_current_key=lambda: 0)

    def watermarks_of_a_run(*heard):
        function = RunSteps(job, JobRun("run", 2, tmp_path / "failure.txt"), range(1))
        function.open(state)
        for reader, progress in heard:
            list(
                function.process_element((0, Parcel(reader, Mark(progress, run_id="run")).encode()), context)
            )
            (_, sent), _ = function.on_timer(0, context)
            yield Parcel.decode(sent).mark.watermark_ms
        function.close()

    idle = Progress(None, 1000)
    assert list(watermarks_of_a_run((0, idle), (1, idle)))[-1] == 1000
    assert list(watermarks_of_a_run((0, Progress(9000, 9000)), (1, Progress(2000, 2000)))) == [1000, 2000]


def test_what_readers_said_under_until_closes_nothing_in_a_later_run(tmp_path):
    definitions = feed()
    plan = write_project(tmp_path, definitions, {name: [] for name in definitions["sources"]})
    job = StreamSamplesJob(plan=plan, project=tmp_path, state=tmp_path, cluster=Cluster("unused"), scene="s")
    state, context = keyed_state(), MagicMock(get_current_key=lambda: 0)
    ended = Parcel(0, Mark(Progress(None, 1000, ended_ms=10**9), run_id="first"))

    def watermark_of(job, run_id, *parcels):
        function = RunSteps(job, JobRun(run_id, 1, tmp_path / "failure.txt"), range(1))
        function.open(state)
        for parcel in parcels:
            list(function.process_element((0, parcel.encode()), context))
        [(_, sent)] = function.on_timer(0, context)
        function.close()
        return Parcel.decode(sent).mark.watermark_ms

    assert watermark_of(replace(job, until_ms=2000), "first", ended) == watermark_of(job, "second") == 2001
