import os
import secrets
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

import skewless
from skewless.jobs.streaming.job.folder import JobFolder
from skewless.jobs.streaming.job.metrics import StatusCollector
from skewless.jobs.streaming.job.specs import StreamSamplesJob
from skewless.jobs.streaming.job.status import JobStatus
from skewless.jobs.streaming.samples.input import SampleInput
from skewless.jobs.streaming.samples.join import channels_of
from skewless.jobs.streaming.samples.outbox import Outbox, encode_outputs
from skewless.jobs.streaming.topics.reader import ALONE, TopicReader
from skewless.jobs.streaming.topics.sample_topic import read_samples
from skewless.jobs.streaming.topics.topic_watcher import TopicWatcher
from skewless.online.stage_logs.reading import batches_in, log_files
from skewless.pipelines.formats.encoding.frames import FrameKind
from skewless.pipelines.joins.live.dataflow.records import Flow
from tests.support.cli import refusal_of, summary_of
from tests.support.kafka_gateway import Gateway
from tests.support.projects import write_project
from tests.support.sample_runs import START_MS, feed, record
from tests.support.service import Service
from tests.support.streams import finished, started
from tests.support.waiting import eventually


@pytest.fixture
def live(tmp_path, kafka):
    """Requests a and b are served and shown, and a is clicked. The logs go to a topic too."""
    definitions, topics = feed(), {name: kafka.topic(name) for name in ("shows", "clicks", "logs")}
    for name in ("shows", "clicks"):
        definitions["sources"][name]["topic"] = topics[name]
    definitions["sources"]["clicks"]["silence"] = "normal"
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
    kafka.send(topics["shows"], [record("c", 1, 3010)], partition=3)
    endless = [word for word in command if word not in ("--until-idle", "200ms")]
    with started(*endless, "--out", out, "--idle", "200ms", "--roll", "1ms") as job:
        eventually(lambda: list(tmp_path.glob("state/streams/*/aside/bad_rows")) or job.poll())
        assert not list(out.glob("*.parquet"))
        kafka.send(topics["shows"], [record("d", 1, 3011)], partition=3)
        eventually(lambda: list(out.glob("part-*")) or job.poll())
        closed = finished(job, stop=True)
    kafka.send(topics["clicks"], [record("b", 1, 30)])
    after = summary_of(*command, "--out", out)

    assert (closed["samples"], closed["verified"], closed["left_out"]) == (2, 2, {"bad_row": 1, "pending": 2})
    assert pq.read_table(out)["clicked"].to_pylist() == [1, 0]
    assert after["late"] == {"label_events": 1} and "later than --lateness" in after["warnings"][0]
    assert pq.read_table(f"{after['aside']}/late/label-clicked")["request_id"].to_pylist() == ["b"]
    assert pq.read_table(f"{after['aside']}/bad_rows/shows")["row"].to_pylist() == ['"junk"']
    assert "--eager" in refusal_of(*command, "--out", out, "--eager")


@pytest.mark.parametrize("options", [[], ["--eager"]])
def test_an_output_has_its_columns_before_its_rows_and_an_idle_end_is_now(tmp_path, live, options):
    command = [*live[0], "--out", tmp_path / "out", *options]

    summary_of(*command, "--until", START_MS, "--idle", "1h", "--lateness", "1d")
    early = pq.read_table(tmp_path / "out")
    summary = summary_of(*command)
    table = pq.read_table(tmp_path / "out")

    assert (early.num_rows, summary["samples"], summary["left_out"]) == (2 * len(options), 2, {"bad_row": 1})
    assert early.schema.equals(table.schema, check_metadata=True)
    assert not (tmp_path / "out/empty.parquet").exists()


@pytest.mark.skipif("SKEWLESS_TEST_BROKERS" in os.environ, reason="relies on the mock's 5 MB of retention")
def test_a_changed_join_warns_if_retention_has_taken_its_open_samples(tmp_path, kafka, live):
    command = [*live[0], "--out", tmp_path / "out", "--until", START_MS + 99]
    summary_of(*command)
    kafka.send(live[1]["clicks"], [record("z", 1, 50, padding="x" * 500_000)] * 14, partition=0)
    definitions = tmp_path / "project/skewless.yaml"
    definitions.write_text(definitions.read_text().replace("within: 2s", "within: 3s"))

    assert "1 partition no longer went back to the open samples" in summary_of(*command)["warnings"][0]


@pytest.mark.slow
def test_a_server_logs_to_a_topic_behind_a_login(tmp_path, kafka, live):
    (command, topics), logs = live, kafka.topic("logs")
    with closing(Gateway(kafka, tmp_path)) as gateway:
        options = ["--log-topic", logs, *gateway.arguments, "--deadline", "60s"]
        with Service(tmp_path / "project", tmp_path / "state", *options) as service:
            call = {"request_id": "c", "request": {"user": "u"}, "candidates": {"item": [1]}}
            token = service.post("scenes/s/features", call).json["token"]
            assert (
                service.post("scenes/s/wins", {"request_id": "c", "token": token, "winners": [0]}).status
                < 300
            )
            assert service.stop() == 0 and "hunter2" not in service.log_text()
    [request_ms] = [ms for ms in requests_logged(tmp_path / "state") if ms > START_MS]
    kafka.send(topics["shows"], [record("c", 1, request_ms - START_MS)])

    summary_of(*command, "--out", tmp_path / "out", "--log-topic", logs, "--until", request_ms + 9_000)

    assert pq.read_table(tmp_path / "out", columns=["request_id", "verified"]).to_pylist() == [
        {"request_id": "c", "verified": True}
    ]


def requests_logged(state):
    batches = [batch for path in log_files(state) for batch in batches_in(path)]
    return {int(ms) for batch in batches if batch.kind == FrameKind.REQUESTS for ms in batch.records.time_ms}


def test_a_log_topic_whose_brokers_have_gone_closes_and_says_what_is_missing(
    tmp_path, kafka, live, monkeypatch, caplog
):
    monkeypatch.setattr("skewless.online.kafka.log_topic._CLOSE_WAIT_S", 0.1)
    with closing(Gateway(kafka)) as gateway:
        log_to = skewless.KafkaLog(gateway.brokers, live[1]["logs"], gateway.settings)
        with skewless.Online(
            skewless.load(tmp_path / "project"), tmp_path / "state", log_to=log_to
        ) as online:
            gateway.set_down(True)
            online.request("s", {"user": "u"}, {"item": [1]})

    assert "stage log records are only in the files" in caplog.text


@pytest.mark.slow
def test_samples_for_a_topic_wait_out_an_outage_and_fit_its_messages(tmp_path, kafka, caplog):
    table = pa.table({"sample_id": [secrets.token_hex(16) for _ in range(4000)]})
    with closing(Gateway(kafka)) as gateway:
        gateway.settings |= {
            "max_request_size": "5000",
            "request_timeout_ms": "2000",
            "delivery_timeout_ms": "2500",
        }
        plan, topic = write_project(tmp_path, feed()), kafka.topic()
        job = StreamSamplesJob(
            plan=plan, project=tmp_path, state=tmp_path, cluster=gateway.cluster, scene="s", out_topic=topic
        )
        with closing(Outbox(job, channels_of(job), JobFolder(tmp_path, 1))) as outbox:
            outbox.commit(encode_outputs([("samples", table[:1])]), {}, [], [])
            outbox.publish()
            outbox.commit(encode_outputs([("samples", table[1:])]), {}, [], [])
            gateway.set_down(True)
            outbox.publish()
            gateway.set_down(False)
            assert "trying again" in caplog.text
            eventually(lambda: outbox.publish(is_last=True) is None, despite=skewless.StreamError)

    messages = read_samples(kafka.cluster, topic, until_idle_s=0.2)
    assert {id for each in messages for id in each.table["sample_id"].to_pylist()} == {*table[0].to_pylist()}


@pytest.mark.parametrize("trouble", ["backlog", "outage"])
def test_a_partition_that_was_idle_is_waited_for_again(tmp_path, kafka, live, monkeypatch, trouble):
    plan, clicks = skewless.load(tmp_path / "project"), live[1]["clicks"]
    job = StreamSamplesJob(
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
            monkeypatch.setattr("skewless.jobs.streaming.samples.input._OUTAGE_MS", 500)
            monkeypatch.setattr(TopicWatcher, "_survey", lambda surveyor: surveyor.latest)

        assert eventually(waited_for_ms) <= START_MS + 20


def test_eager_samples_from_a_log_topic_to_a_topic(tmp_path, kafka, live):
    (command, topics), out = live, kafka.topic("samples")
    for log in tmp_path.glob("state/logs/*/*"):
        log.unlink()

    summary_of(
        *command, "--out-topic", out, "--log-topic", topics["logs"], "--eager", "--until", START_MS + 99
    )

    rows = [
        row
        for message in read_samples(kafka.cluster, out, until_idle_s=0.2)
        for row in message.table.to_pylist()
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
    status = JobStatus(lag={"shows[0]": 7, "a.log": 9}, watermark_ms=1500)
    status.counts.update({"samples": 2, "labels.clicked.matched": 1, "late.wins": 3})

    families = text_string_to_metric_families(generate_latest(StatusCollector(status)).decode())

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
