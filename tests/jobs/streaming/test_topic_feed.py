from contextlib import closing
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pytest

from skewless import Feed, InputError, SkewlessWarning, TopicFeed
from skewless.jobs.streaming.topics.sample_topic import SAMPLE_ID, SampleTopic, to_message
from tests.support.cli import run
from tests.support.streams import demo_traffic
from tests.support.training import (
    LISTED,
    numbered_samples,
    numbers_in,
    project,
    with_verified,
    write_numbered,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return project(tmp_path_factory.mktemp("project"))


def with_ids(plan, numbers):
    return numbered_samples(plan, numbers).append_column(SAMPLE_ID, pa.array([f"{n:032x}" for n in numbers]))


def topic_of(kafka, plan, *parts):
    topic = kafka.topic()
    with closing(SampleTopic(kafka.cluster, topic)) as writer:
        writer.send(with_ids(plan, numbers) for numbers in parts)
    return topic


def feed_of(kafka, topic, **options):
    return TopicFeed(
        kafka.brokers, topic, **{"kafka": kafka.settings, "batch_size": 16, "until_idle_s": 0.3, **options}
    )


def numbers(batches):
    return sorted(chain.from_iterable(map(numbers_in, batches)))


def test_the_topic_gives_the_batches_of_the_files_and_drops_repeats(kafka, plan, tmp_path):
    feed = feed_of(kafka, topic_of(kafka, plan, range(70), range(50, 100)))

    batches = list(feed)

    assert feed.spec == Feed(write_numbered(plan, tmp_path, range(3))).spec
    assert list(map(len, batches)) == [16] * 6 + [4]
    assert numbers(batches) == list(range(100))


def test_what_the_stream_job_sends_trains_like_what_the_batch_job_writes(kafka, tmp_path):
    traffic, topic = demo_traffic(tmp_path, kafka, requests=40), kafka.topic()
    scene = traffic.project, "--scene", traffic.scene, "--state", traffic.state
    traffic.send(kafka)

    run("stream", "samples", *scene, *kafka.arguments, "--out-topic", topic, *traffic.to_the_end)
    run("samples", *scene, "--until", traffic.until_ms, "--out", tmp_path / "samples")

    def rows(feed):
        matrices = (np.column_stack([b.matrix, *b.labels.values(), b.weight]) for b in feed)
        return sorted(row.tobytes() for matrix in matrices for row in matrix)

    assert rows(feed_of(kafka, topic)) == rows(Feed(tmp_path / "samples")) != []


def test_ranks_share_the_topic_and_each_resumes_within_a_message(kafka, plan):
    topic, seen = topic_of(kafka, plan, range(90), range(90, 200)), []

    for rank in range(2):
        feed = feed_of(kafka, topic, rank=rank, world_size=2, until_idle_s=None)
        first = list(islice(feed, 2))
        cursor = feed.cursor(first[-1].position)
        seen += [*first, *feed_of(kafka, topic, rank=rank, world_size=2, cursor=cursor, spec=feed.spec)]

    assert numbers(seen) == list(range(200))
    with pytest.raises(InputError, match="the cursor is of a feed with rank=1, world_size=2"):
        feed_of(kafka, topic, cursor=cursor)


def test_samples_of_other_definitions_stop_the_feed(kafka, plan, tmp_path):
    changed, topic = project(tmp_path, {"user_hash": "hash(user, 98)"}), kafka.topic()
    kafka.send(topic, [to_message(with_ids(one, range(3))) for one in (plan, changed)], partition=2)

    with pytest.raises(InputError, match=r"\[2\]:1: .*'user_hash' has another definition"):
        list(feed_of(kafka, topic))


def test_unverified_samples_are_left_out_and_counted_once_across_a_resume(kafka, plan):
    topic = kafka.topic()
    samples = with_verified(plan, range(100), lambda n: n % 4 > 0, {})
    samples = samples.append_column(SAMPLE_ID, with_ids(plan, range(100))[SAMPLE_ID])
    kafka.send(topic, [to_message(samples)], partition=0)
    feed = feed_of(kafka, topic)

    with pytest.warns(SkewlessWarning, match="could not be rebuilt"):
        batches = list(feed)
        rest = list(feed_of(kafka, topic, cursor=feed.cursor(batches[1].position)))

    assert list(map(len, batches)) == [16] * 4 + [11]
    assert numbers(batches) == [n for n in range(100) if n % 4]
    assert numbers(rest) == numbers(batches[2:])
    assert feed.left_out == {"unverified": 25}
    assert numbers(feed_of(kafka, topic, keep_unverified=True)) == list(range(100))


def test_a_feature_that_the_first_message_lacks_stops_the_feed_unless_a_spec_is_given(kafka, plan, tmp_path):
    fewer, topic = project(tmp_path, listed=[name for name in LISTED if name != "is_cheap"]), kafka.topic()
    messages = [with_ids(fewer, range(16)), with_ids(plan, range(16, 32))]
    kafka.send(topic, list(map(to_message, messages)), partition=0)
    feed = feed_of(kafka, topic)
    batches = iter(feed)
    cursor = feed.cursor(next(batches).position)

    with pytest.raises(InputError, match=r"\[0\]:1: .*'is_cheap' is extra"):
        next(batches)
    assert [batch.dense.shape for batch in feed_of(kafka, topic, cursor=cursor, spec=feed.spec)] == [(16, 2)]
    other = feed_of(kafka, topic, spec=replace(feed.spec, inputs=feed.spec.inputs[1:]))
    with pytest.raises(InputError, match="saved by a feed with other features"):
        list(feed_of(kafka, topic, cursor=other.cursor(next(iter(other)).position)))
