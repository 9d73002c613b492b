from contextlib import closing

import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

import skewless
from skewless.jobs.stream.metrics import exposition
from skewless.jobs.stream.sample_input import SampleInput
from skewless.jobs.stream.sample_job import channels_of
from skewless.jobs.stream.sample_topic import read_samples
from skewless.jobs.stream.specs import SamplesJob
from skewless.jobs.stream.status import Status
from skewless.jobs.stream.survey import Surveyor
from skewless.jobs.stream.topics import ALONE, TopicReader
from skewless.pipelines.live.rows import Flow
from tests.support.cli import refusal_of, summary_of
from tests.support.projects import write_project
from tests.support.sample_runs import START_MS, feed, record
from tests.support.waiting import eventually


@pytest.fixture
def live(tmp_path, kafka):
    """Requests a and b are served and shown, and a is clicked. The logs go to a topic too."""
    definitions, topics = feed(), {name: kafka.topic(name) for name in ("shows", "clicks", "logs")}
    for name in ("shows", "clicks"):
        definitions["sources"][name]["topic"] = topics[name]
    plan = write_project(tmp_path / "project", definitions)
    log_to = skewless.KafkaLog(kafka.brokers, topics["logs"], kafka.settings)
    with skewless.Online(plan, tmp_path / "state", clock=lambda: START_MS, log_to=log_to) as online:
        for request_id in "ab":
            online.won(online.request("s", {"user": "u"}, {"item": [1]}, request_id=request_id))
    kafka.send(topics["shows"], [record("a", 1, 10), record("b", 1, 10), b"junk"], partition=0)
    kafka.send(topics["clicks"], [record("a", 1, 20)], partition=0)
    place = [tmp_path / "project", "--scene", "s", "--state", tmp_path / "state", *kafka.arguments]
    return ["stream", "samples", *place, "--until-idle", "200ms", "--lateness", "1s"], topics


def test_a_sample_waits_for_event_time_and_idle_partitions_do_not_stall_it(tmp_path, kafka, live):
    (command, topics), out = live, tmp_path / "out"

    waiting = summary_of(*command, "--out", out)
    kafka.send(topics["shows"], [record("c", 1, 3011)], partition=3)
    closed = summary_of(*command, "--out", out)
    kafka.send(topics["clicks"], [record("b", 1, 30)])
    after = summary_of(*command, "--out", out)

    assert (waiting["samples"], waiting["left_out"]) == (0, {"bad_row": 1, "pending": 2})
    assert "2 impressions" in waiting["warnings"][0] and "--until TIME" in waiting["warnings"][0]
    assert (closed["samples"], closed["verified"]) == (2, 2)
    assert pq.read_table(out)["clicked"].to_pylist() == [1, 0]
    assert after["late"] == {"label_events": 1} and "later than --lateness" in after["warnings"][0]
    assert pq.read_table(f"{after['aside']}/late/label-clicked")["request_id"].to_pylist() == ["b"]
    assert pq.read_table(f"{after['aside']}/bad_rows/shows")["row"].to_pylist() == ['"junk"']
    assert "--eager" in refusal_of(*command, "--out", out, "--eager")


@pytest.mark.parametrize("trouble", ["backlog", "outage"])
def test_a_partition_that_was_idle_is_waited_for_again(tmp_path, kafka, live, monkeypatch, trouble):
    plan, clicks = skewless.load(tmp_path / "project"), live[1]["clicks"]
    job = SamplesJob(
        plan=plan, project=tmp_path, state=tmp_path / "state", cluster=kafka.cluster, scene="s", idle_ms=100
    )
    with closing(SampleInput(job, channels_of(job), ALONE, None)) as source:

        def waited_for_ms():
            source.read(Flow())
            return source.progress.slowest_ms

        eventually(lambda: waited_for_ms() is None)
        if trouble == "backlog":
            hold = TopicReader.hold
            monkeypatch.setattr(TopicReader, "hold", lambda reader, _: hold(reader, [(clicks, 0)]))
            waited_for_ms()
            kafka.send(clicks, [record("b", 1, 30)], partition=0)
        else:
            monkeypatch.setattr("skewless.jobs.stream.sample_input._OUTAGE_MS", 500)
            monkeypatch.setattr(Surveyor, "_survey", lambda surveyor: surveyor.latest)

        assert eventually(waited_for_ms) <= START_MS + 20


def test_eager_samples_from_a_log_topic_to_a_topic(tmp_path, kafka, live):
    (command, topics), out = live, kafka.topic("samples")
    for log in tmp_path.glob("state/logs/*/*"):
        log.unlink()

    summary_of(
        *command, "--out-topic", out, "--log-topic", topics["logs"], "--eager", "--until", START_MS + 99
    )

    rows = [
        row for message in read_samples(kafka.cluster, out, idle_s=0.2) for row in message.table.to_pylist()
    ]
    by_request = sorted(rows, key=lambda row: row["request_id"])
    marks = [(row["request_id"], row["clicked"], row["correction"], row["verified"]) for row in by_request]
    assert marks == [("a", 0, False, True), ("a", 1, True, True), ("b", 0, False, True)]
    assert by_request[0]["sample_id"] == by_request[1]["sample_id"] != by_request[2]["sample_id"]


def test_outputs_that_would_mix_with_other_files_are_refused(tmp_path, live):
    command, topics = live
    (tmp_path / "used").mkdir()
    (tmp_path / "used/old.parquet").touch()

    assert "is not empty" in refusal_of(*command, "--out", tmp_path / "used")
    assert "Parquet" in refusal_of(*command, "--out", tmp_path / "samples.csv")
    assert "one of the project's inputs" in refusal_of(*command, "--out-topic", topics["shows"])
    assert "either --out or --out-topic" in refusal_of(*command)


def test_metrics_are_valid_for_prometheus():
    status = Status(lag={"shows[0]": 7, "a.log": 9}, watermark_ms=1500)
    status.counts.update({"samples": 2, "labels.clicked.matched": 1, "late.wins": 3})

    families = text_string_to_metric_families(exposition(status))

    assert {
        (s.name.removeprefix("skewless_stream_"), *s.labels.values(), s.value)
        for f in families
        for s in f.samples
    } == {
        ("samples_total", 2),
        ("labels_total", "clicked", "matched", 1),
        ("late_total", "wins", 3),
        ("lag_messages", "shows[0]", 7),
        ("lag_bytes", "a.log", 9),
        ("watermark_seconds", 1.5),
    }
