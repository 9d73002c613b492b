"""Watches topics from a thread of its own, so that a slow answer never holds up reading."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from kafka import TopicPartition
from kafka.errors import LeaderNotAvailableError

from skewless.clock import wall_clock_ms
from skewless.errors import StreamError
from skewless.online.kafka import Cluster

PARTITIONS_EVERY_MS = 5_000

_EVERY_S = 0.25
_logger = logging.getLogger("skewless")


class TopicEnds(NamedTuple):
    """The end offset of each partition, as it was no earlier than `at_ms`."""

    at_ms: int
    ends: Mapping[TopicPartition, int]


def offsets_of(
    ask: Callable[[list[TopicPartition]], dict[TopicPartition, int]], partitions: list[TopicPartition]
) -> dict[TopicPartition, int]:
    """`ask` is a consumer's method, which raises KeyError if only some of the partitions have a leader."""
    try:
        return ask(partitions) if partitions else {}
    except KeyError as error:
        topic, number = error.args[0]
        raise LeaderNotAvailableError(f"topic {topic!r}, partition {number}") from None


class TopicWatcher:
    """Keeps the topics' ends in `latest`, which does not change while the brokers do not answer."""

    def __init__(self, cluster: Cluster, topics: Collection[str]) -> None:
        self._cluster, self._topics = cluster, sorted(topics)
        self._consumer = cluster.consumer()
        self._partitions: list[TopicPartition] = []
        self._listed_at_ms = 0
        self._closing = threading.Event()
        try:
            self.latest = self._survey()
        except BaseException:
            self._consumer.close()
            raise
        for topic in self._missing():
            _logger.warning("topic %r does not exist, or is hidden from this user; waiting for it", topic)
        self._thread = threading.Thread(target=self._run, name="skewless-survey", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(timeout=2)

    def _run(self) -> None:
        is_failing = False
        while not self._closing.wait(_EVERY_S):
            try:
                self.latest, is_failing = self._survey(), False
            except StreamError as error:
                if not is_failing:
                    _logger.warning("%s; trying again", error)
                is_failing = True
        self._consumer.close()

    def _survey(self) -> TopicEnds:
        now_ms = wall_clock_ms()
        with self._cluster.failing_to("read from"):
            if self._missing() or now_ms - self._listed_at_ms >= PARTITIONS_EVERY_MS:
                existing = self._consumer.topics()
                self._partitions = [
                    TopicPartition(topic, number)
                    for topic in self._topics
                    if topic in existing
                    for number in sorted(self._consumer.partitions_for_topic(topic))
                ]
                self._listed_at_ms = now_ms
            return TopicEnds(now_ms, offsets_of(self._consumer.end_offsets, self._partitions))

    def _missing(self) -> list[str]:
        return sorted({*self._topics} - {partition.topic for partition in self._partitions})
