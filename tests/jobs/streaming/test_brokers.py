"""Groups, logins, outages and changes of partitions."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import LogTruncationError
from kafka.structs import OffsetAndMetadata

from skewless.errors import StreamError
from skewless.jobs.streaming.topics.reader import TopicReader
from tests.support.cli import refusal_of, summary_of
from tests.support.kafka_gateway import Gateway
from tests.support.taps import archived, command, project, tap, worker
from tests.support.waiting import eventually

QUICK_GROUP = {"heartbeat_interval_ms": "200", "session_timeout_ms": "6000"}


@pytest.fixture
def gateway(kafka):
    with closing(Gateway(kafka)) as gateway:
        yield gateway


@pytest.fixture
def secure(kafka, tmp_path):
    with closing(Gateway(kafka, tmp_path)) as gateway:
        yield gateway


def stepped_until(condition, *workers):
    eventually(lambda: [each.step() for each in workers] and condition())


@contextmanager
def busy_member(*arguments, group):
    """A worker in a thread, away from its client for most of the time. Gives it and its counts."""
    stop, counts = threading.Event(), Counter()

    def work():
        while not stop.wait(0.3):
            counts.update(member.step())

    with worker(*arguments, group=group) as member, ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield member, counts
        finally:
            stop.set()
            working.result()


@pytest.mark.slow
def test_two_members_count_once_while_they_share_out_the_partitions_and_one_leaves(tmp_path, kafka, gateway):
    plan, keys = project(tmp_path, topic := kafka.topic()), itertools.count()
    gateway.settings |= QUICK_GROUP

    def in_traffic_until(condition):
        eventually(lambda: kafka.send(topic, [tap(next(keys)) for _ in range(4)]) or condition())

    with busy_member(plan, tmp_path, gateway, group=topic) as (first, first_counts):
        in_traffic_until(lambda: first_counts["messages"])
        with busy_member(plan, tmp_path, gateway, group=topic) as (second, second_counts):
            in_traffic_until(lambda: second_counts["messages"] and len(first.lag) == len(second.lag) == 2)
            assert first.lag.keys().isdisjoint(second.lag)
            before = first_counts["messages"]
            in_traffic_until(lambda: first_counts["messages"] > before)
        in_traffic_until(lambda: len(first.lag) == 4)
        sent = list(range(next(keys)))
        eventually(lambda: first_counts["messages"] + second_counts["messages"] >= len(sent))

    assert archived(plan, tmp_path) == sent


@pytest.mark.slow
@pytest.mark.parametrize("group", [None, "growing"])
def test_partitions_that_a_topic_gains_are_picked_up(tmp_path, kafka, gateway, monkeypatch, group):
    for module in ("reader", "topic_watcher"):
        monkeypatch.setattr(f"skewless.jobs.streaming.topics.{module}.PARTITIONS_EVERY_MS", 300)
    plan = project(tmp_path, topic := kafka.topic())
    gateway.partitions, gateway.settings = 2, gateway.settings | QUICK_GROUP
    kafka.send(topic, map(tap, range(8)))
    with worker(plan, tmp_path, gateway, group=group) as ingest:
        stepped_until(lambda: len(archived(plan, tmp_path)) >= 4, ingest)
        assert archived(plan, tmp_path) == [0, 1, 4, 5]
        gateway.partitions = 4
        stepped_until(lambda: len(archived(plan, tmp_path)) >= 8, ingest)

    assert archived(plan, tmp_path) == list(range(8))


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["outage", "election"])
def test_a_job_waits_for_brokers_that_are_away(tmp_path, kafka, gateway, monkeypatch, caplog, trouble):
    for module in ("reader", "topic_watcher"):
        monkeypatch.setattr(f"skewless.jobs.streaming.topics.{module}.PARTITIONS_EVERY_MS", 100)
    plan = project(tmp_path, topic := kafka.topic())
    gateway.settings["request_timeout_ms"] = "2000"

    def set_trouble(is_on):
        gateway.set_down(is_on and trouble == "outage")
        gateway.leaderless = {1} if is_on else set()

    with worker(plan, tmp_path, gateway, until_idle_ms=500) as ingest:
        set_trouble(True)
        eventually(lambda: "trying again" in caplog.text)
        kafka.send(topic, map(tap, range(8)))
        ingest.step()
        assert not ingest.is_done
        set_trouble(False)
        stepped_until(lambda: ingest.is_done, ingest)

    assert archived(plan, tmp_path) == list(range(8))


def test_messages_that_a_new_leader_lacks_are_a_loss(kafka, monkeypatch):
    kafka.send(topic := kafka.topic(), [b"0", b"1", b"2"], partition=0)
    partition, poll = TopicPartition(topic, 0), KafkaConsumer.poll

    def truncated(consumer, timeout_ms):
        monkeypatch.setattr(KafkaConsumer, "poll", poll)
        raise LogTruncationError({partition: OffsetAndMetadata(1, "", 0)})

    def first_read(accept_loss):
        monkeypatch.setattr(KafkaConsumer, "poll", truncated)
        reader = TopicReader(kafka.cluster, [topic], lambda: {partition: 3}, accept_loss=accept_loss)
        with closing(reader):
            return eventually(lambda: reader.poll().messages)[partition][0].value

    with pytest.raises(StreamError, match=r"new leader lacks .* from offset 1, run again with --accept-loss"):
        first_read(accept_loss=False)
    assert first_read(accept_loss=True) == b"1"


def test_a_login_over_tls_with_a_password_from_the_environment(tmp_path, kafka, secure, monkeypatch, caplog):
    plan = project(tmp_path, topic := kafka.topic())
    kafka.send(topic, map(tap, range(4)))
    monkeypatch.setenv("KAFKA_PASSWORD", secure.settings["sasl_plain_password"])
    secure.settings["sasl_plain_password"] = "env:KAFKA_PASSWORD"
    caplog.set_level("INFO")

    summary_of(*command(tmp_path, secure))

    assert archived(plan, tmp_path) == list(range(4))
    assert "Authenticated" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("sasl_plain_password=wrong-hunter2", "Invalid username or password"),
        ("ssl_password=wrong-hunter2", "with `ssl_keyfile` and `ssl_password`"),
        ("ssl_cafile=", "CERTIFICATE_VERIFY_FAILED"),
        ("ssl_ciphers=none", "'ssl_ciphers'"),
    ],
)
def test_a_failed_login_says_why_and_shows_no_password(tmp_path, kafka, secure, caplog, setting, cause):
    project(tmp_path, kafka.topic())
    secure.settings |= dict([setting.split("=")], bootstrap_timeout_ms="3000")

    message = refusal_of(*command(tmp_path, secure))

    assert cause in message and "hunter2" not in message + caplog.text


def test_settings_that_only_some_clients_can_take(kafka, monkeypatch):
    cluster = replace(kafka.cluster, settings=kafka.settings | {"group_instance_id": "a"})
    cluster.consumer().close()
    monkeypatch.setitem(type(kafka.cluster.producer())._COMPRESSORS, "lz4", (lambda: False, 0))

    with pytest.raises(StreamError, match="pip install"):
        replace(cluster, settings=kafka.settings | {"compression_type": "lz4"}).producer()
