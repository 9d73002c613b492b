"""Reads topics from offsets that the caller keeps. Kafka's own committed offsets play no part."""

import logging
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.errors import OffsetOutOfRangeError

from skewless.errors import StreamError
from skewless.jobs.stream.survey import Surveyor
from skewless.online.kafka.cluster import Cluster, checked_topic
from skewless.online.sdk import wall_clock_ms
from skewless.pipelines.live.watermarks import NEVER_MS
from skewless.pipelines.records.commits import Partition

_WAIT_MS = 50
_BATCH_MESSAGES = 100_000
_BATCH_BYTES = 16 << 20
_BATCH_S = 1.0
_logger = logging.getLogger("skewless")


class Share(NamedTuple):
    """One of `count` readers that divide the partitions among them."""

    number: int = 0
    readers: int = 1

    def has(self, name: str, number: int = 0) -> bool:
        return (zlib.crc32(name.encode()) + number) % self.readers == self.number


ALONE = Share()


@dataclass(frozen=True)
class Polled:
    """`advances` has, for each partition that moved, the offset that was stored for it and the new one."""

    messages: Mapping[Partition, list[Any]]
    advances: dict[Partition, tuple[int | None, int]]


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer, self.happened = consumer, False

    def on_partitions_revoked(self, revoked: object) -> None:
        self.happened = True

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        # Any position will do until the reader has rewound, but the client insists on one.
        if assigned:
            self._consumer.seek_to_beginning(*assigned)
        self.happened = True


class TopicReader:
    """A partition that `stored` lacks is read from its start. With a `group`, Kafka shares them out.

    The caller must store each poll's advances, or else `rewind`.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: Collection[str],
        stored: Callable[[], Mapping[Partition, int]],
        *,
        share: Share = ALONE,
        group: str | None = None,
        accept_loss: bool = False,
    ) -> None:
        self._cluster, self._stored, self._share, self._accept_loss = cluster, stored, share, accept_loss
        with ExitStack() as opened:
            self._surveyor = Surveyor(cluster, list(map(checked_topic, topics)))
            opened.callback(self._surveyor.close)
            self._consumer = cluster.consumer(
                group_id=group, max_poll_records=_BATCH_MESSAGES, metadata_max_age_ms=30_000
            )
            opened.callback(self._consumer.close)
            self._rebalances = None if group is None else _Rebalances(self._consumer)
            if self._rebalances:
                self._consumer.subscribe(list(topics), listener=self._rebalances)
            self.close = opened.pop_all().close
        self._expected: dict[Partition, int | None] = {}
        self._positions: dict[Partition, int] = {}
        self._heard_at_ms = wall_clock_ms()
        self._is_placed = False
        self.lag: dict[Partition, int] = {}
        self.caught_up_at_ms: dict[Partition, int] = {}

    @property
    def quiet_ms(self) -> int:
        """How long all partitions are known to have had nothing new."""
        if not self._is_placed:
            return 0
        return min(self.caught_up_at_ms.values(), default=self._surveyor.latest.at_ms) - self._heard_at_ms

    def poll(self) -> Polled:
        """What is there now, or comes within a moment. A backlog comes in large batches."""
        with self._cluster.failing_to("read from"):
            self._follow_assignment()
            messages = self._fetch()
            if self._rebalances and self._rebalances.happened:
                return Polled({}, {})
            positions = {partition: self._consumer.position(partition) for partition in self._positions}
        advances = {
            partition: (self._expected[partition], position)
            for partition, position in positions.items()
            if position != self._positions[partition]
        }
        self._expected |= {partition: position for partition, (_, position) in advances.items()}
        self._positions = positions
        if messages:
            self._heard_at_ms = wall_clock_ms()
        self._measure()
        return Polled(messages, advances)

    def rewind(self) -> None:
        """Goes back to the stored offsets."""
        partitions, stored = sorted(self._consumer.assignment()), self._stored()
        self._expected = {partition: stored.get(partition) for partition in partitions}
        unread = [partition for partition in partitions if partition not in stored]
        with self._cluster.failing_to("read from"):
            starts = {**stored, **(self._consumer.beginning_offsets(unread) if unread else {})}
            self._positions = {partition: starts[partition] for partition in partitions}
            for partition, offset in self._positions.items():
                self._consumer.seek(partition, offset)
        self.caught_up_at_ms = dict.fromkeys(partitions, NEVER_MS)
        self._heard_at_ms, self._is_placed = wall_clock_ms(), True

    def hold(self, partitions: Collection[Partition]) -> None:
        """Reads all but these."""
        for partition in self._positions:
            (self._consumer.pause if partition in partitions else self._consumer.resume)(partition)

    def _follow_assignment(self) -> None:
        if self._rebalances is None:
            mine = {partition for partition in self._surveyor.latest.ends if self._share.has(*partition)}
            if mine - self._positions.keys():
                self._consumer.assign(sorted(mine))
                self.rewind()
            self._is_placed = True
        elif self._rebalances.happened:
            self._rebalances.happened = False
            self.rewind()

    def _fetch(self) -> dict[Partition, list[Any]]:
        messages: dict[Partition, list[Any]] = defaultdict(list)
        deadline, count, size = time.monotonic() + _BATCH_S, 0, 0
        while fetched := self._fetch_once():
            for partition, records in fetched.items():
                messages[partition] += records
                count += len(records)
                size += len(records) * records[0].serialized_value_size
            is_behind = any(
                (self._consumer.highwater(partition) or 0) > records[-1].offset + 1
                for partition, records in fetched.items()
            )
            if (
                not is_behind
                or count >= _BATCH_MESSAGES
                or size >= _BATCH_BYTES
                or time.monotonic() > deadline
            ):
                break
        return messages

    def _fetch_once(self) -> Mapping[Partition, list[Any]]:
        try:
            return self._consumer.poll(_WAIT_MS)
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._skip_lost(partition, offset)
            return {}

    def _skip_lost(self, partition: TopicPartition, offset: int) -> None:
        start = self._consumer.beginning_offsets([partition])[partition]
        if offset < start:
            loss = f"{start - offset:,} messages from offset {offset:,} were deleted before they were read"
        else:
            loss = f"it ends before offset {offset:,}, which was read; the topic was made anew or cut short"
        message = f"topic {partition.topic!r}, partition {partition.partition}: {loss}"
        if not self._accept_loss:
            raise StreamError(f"{message}. To go on from offset {start:,}, run again with --accept-loss")
        _logger.warning("%s; going on from offset %d", message, start)
        self._consumer.seek(partition, start)

    def _measure(self) -> None:
        at_ms, ends = self._surveyor.latest
        self.lag = {}
        for partition, position in self._positions.items():
            if partition in ends:
                end = ends[partition]
                self.lag[partition] = max(end, self._consumer.highwater(partition) or 0, position) - position
                if position >= end:
                    self.caught_up_at_ms[partition] = at_ms


def partition_name(partition: Partition) -> str:
    return f"{partition[0]}[{partition[1]}]"
