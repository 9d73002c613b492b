"""Sends the stage logs to a topic: each frame is one message, keyed by its scene."""

import logging
import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from skewless.errors import StreamError
from skewless.online.kafka.cluster import Cluster, checked_topic
from skewless.online.stage_logs import KafkaLog
from skewless.pipelines.columns import Column
from skewless.pipelines.formats.stage_logs import StageBatch, encode_batch

_CLOSE_WAIT_S = 30
_logger = logging.getLogger("skewless")


class LogTopic:
    """A sink for the stage logs. It does not wait for the brokers, so an outage cannot hold up the files.

    A process writes to one partition, so that its requests are read before their wins.
    """

    def __init__(self, destination: KafkaLog) -> None:
        cluster, topic = Cluster(destination.brokers, destination.kafka), checked_topic(destination.topic)
        self._cluster, self._topic = cluster, topic
        self._limit = cluster.message_bytes
        self._producer = cluster.producer(max_block_ms=5_000)
        self._failures: list[BaseException] = []
        self._last_send: Any = None
        try:
            with cluster.failing_to(f"find topic {topic!r} in"):
                self._partition = secrets.choice(sorted(self._producer.partitions_for(topic)))
        except StreamError:
            self._producer.close(timeout=0)
            raise

    def write(self, batch: StageBatch, frame: bytes) -> None:
        with self._cluster.failing_to("write to"):
            for message in _messages(batch, frame, self._limit):
                self._last_send = self._producer.send(
                    self._topic, message, batch.scene.encode(), partition=self._partition
                )
                self._last_send.add_errback(self._failures.append)

    def flush(self) -> None:
        """Raises `StreamError` if the producer has given up on any message since the last call."""
        if count := len(self._failures):
            cause = self._cluster.cause(self._failures[0])
            del self._failures[:count]
            raise StreamError(f"{count:,} messages did not reach topic {self._topic!r}: {cause}")

    def close(self) -> None:
        try:
            self._producer.flush(_CLOSE_WAIT_S)
            self.flush()
            if not (self._last_send is None or self._last_send.is_done):
                raise StreamError(
                    f"topic {self._topic!r} has not acknowledged the last message in {_CLOSE_WAIT_S} s"
                )
        except StreamError as error:
            _logger.error("stage log records are only in the files: %s", error)
        finally:
            self._producer.close(timeout=1)


def _messages(batch: StageBatch, frame: bytes, limit: int) -> Iterator[bytes]:
    """Yields the frame, or if it is too large for one message, the frames of its halves."""
    count = len(batch.records.call)
    if len(frame) <= limit or count == 1:
        yield frame
        return
    for start, stop in ((0, count // 2), (count // 2, count)):
        fields = {name: _sliced(value, start, stop) for name, value in vars(batch.records).items()}
        half = batch._replace(records=replace(batch.records, **fields))
        yield from _messages(half, encode_batch(half), limit)


def _sliced(value: Any, start: int, stop: int) -> Any:
    if isinstance(value, dict):
        return {name: column.slice(start, stop) for name, column in value.items()}
    return value.slice(start, stop) if isinstance(value, Column) else value[start:stop]
