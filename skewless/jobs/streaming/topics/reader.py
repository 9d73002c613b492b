"""Reads topics from offsets that the caller keeps. Kafka's own committed offsets play no part."""

import logging
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from skewless.clock import wall_clock_ms
from skewless.errors import StreamError
from skewless.jobs.streaming.topics.membership import Membership
from skewless.jobs.streaming.topics.topic_watcher import PARTITIONS_EVERY_MS, TopicWatcher, offsets_of
from skewless.online.kafka import BrokersAway, Cluster, checked_topic
from skewless.pipelines.formats.archive import Partition
from skewless.pipelines.joins.live.dataflow import NEVER_MS

_WAIT_MS = 50
_BATCH_MESSAGES = 100_000
_BATCH_BYTES = 16 << 20
_BATCH_S = 1.0
_RETRY_S = 0.5
_LEAVE_WAIT_MS = 5_000
_logger = logging.getLogger("skewless")


class ReaderShare(NamedTuple):
    """Names one of several `readers` that divide the partitions among them."""

    number: int = 0
    readers: int = 1

    def has(self, name: str, number: int = 0) -> bool:
        return (zlib.crc32(name.encode()) + number) % self.readers == self.number


ALONE = ReaderShare()


@dataclass(frozen=True)
class Polled:
    """The messages of a poll. `advances` has the stored and the new offset of each partition that moved."""

    messages: Mapping[Partition, list[Any]]
    advances: dict[Partition, tuple[int | None, int]]


class TopicReader:
    """Reads from the `stored` offsets, and from the start of a partition that has none.

    With a `group`, Kafka shares out the partitions. The caller must store each poll's advances, or else
    `rewind`.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: Collection[str],
        stored: Callable[[], Mapping[Partition, int]],
        *,
        share: ReaderShare = ALONE,
        group: str | None = None,
        accept_loss: bool = False,
    ) -> None:
        self._cluster, self._stored, self._share, self._accept_loss = cluster, stored, share, accept_loss
        with ExitStack() as opened:
            self._watcher = TopicWatcher(cluster, list(map(checked_topic, topics)))
            opened.callback(self._watcher.close)
            self._consumer = cluster.consumer(
                group_id=group, max_poll_records=_BATCH_MESSAGES, metadata_max_age_ms=PARTITIONS_EVERY_MS
            )
            opened.callback(self._consumer.close, timeout_ms=_LEAVE_WAIT_MS)
            self._membership = None if group is None else Membership(self._consumer, topics)
            self.close = opened.pop_all().close
        self._expected: dict[Partition, int | None] = {}
        self._positions: dict[Partition, int] = {}
        self._heard_at_ms = wall_clock_ms()
        self._is_placed = self._is_failing = False
        self.lag: dict[Partition, int] = {}
        self.caught_up_at_ms: dict[Partition, int] = {}

    @property
    def quiet_ms(self) -> int:
        """How long all partitions are known to have had nothing new."""
        if not self._is_placed:
            return 0
        return min(self.caught_up_at_ms.values(), default=self._watcher.latest.at_ms) - self._heard_at_ms

    def poll(self) -> Polled:
        """Returns the messages that are there or come within a moment. A backlog comes in large batches."""
        try:
            with self._cluster.failing_to("read from"):
                polled, self._is_failing = self._poll(), False
        except BrokersAway as error:
            if not self._is_failing:
                _logger.warning("%s; trying again", error)
            polled, self._is_failing = None, True
            time.sleep(_RETRY_S)
        if polled is None:
            self.rewind()
        return polled or Polled({}, {})

    def rewind(self) -> None:
        """The next poll goes on from the stored offsets."""
        self._is_placed = False

    def hold(self, partitions: Collection[Partition]) -> None:
        """Pauses these partitions, and resumes all others."""
        for partition in self._positions:
            (self._consumer.pause if partition in partitions else self._consumer.resume)(partition)

    def _poll(self) -> Polled | None:
        if not self._follow_assignment():
            return None
        if not self._is_placed:
            self._place()
        messages = self._fetch()
        if self._membership and self._membership.has_changed:
            return None
        positions = {partition: self._position(partition) for partition in self._positions}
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

    def _follow_assignment(self) -> bool:
        """Whether it is known which partitions to read."""
        if self._membership is None:
            mine = {partition for partition in self._watcher.latest.ends if self._share.has(*partition)}
            if mine - self._consumer.assignment():
                self._consumer.assign(sorted(mine))
                self.rewind()
        elif not self._membership.settle():
            return False
        elif self._membership.has_changed:
            self._membership.has_changed = False
            self.rewind()
        return True

    def _place(self) -> None:
        partitions = sorted(self._consumer.assignment())
        self._positions, self.caught_up_at_ms = {}, dict.fromkeys(partitions, NEVER_MS)
        stored = self._stored()
        unread = [partition for partition in partitions if partition not in stored]
        starts = {**stored, **offsets_of(self._consumer.beginning_offsets, unread)}
        self._expected = {partition: stored.get(partition) for partition in partitions}
        self._positions = {partition: starts[partition] for partition in partitions}
        for partition, offset in self._positions.items():
            self._consumer.seek(partition, offset)
        self._heard_at_ms, self._is_placed = wall_clock_ms(), True

    def _position(self, partition: Partition) -> int:
        """After a change of leader, the client would wait to have it confirmed. The next poll does that."""
        while True:
            with self._minding_losses():
                return int(self._consumer.position(partition, timeout_ms=0))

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
        if self._membership and self._membership.has_changed:
            return {}
        with self._minding_losses():
            return self._consumer.poll(_WAIT_MS)
        return {}

    @contextmanager
    def _minding_losses(self) -> Iterator[None]:
        try:
            yield
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                start = self._start_of(partition)
                self._skip(partition, start, _loss(offset, start))
        except LogTruncationError as error:
            for partition, fork in error.divergent_offsets.items():
                offset = self._start_of(partition) if fork is None else fork.offset
                self._skip(partition, offset, "its new leader lacks messages that were read")

    def _start_of(self, partition: TopicPartition) -> int:
        return offsets_of(self._consumer.beginning_offsets, [partition])[partition]

    def _skip(self, partition: TopicPartition, offset: int, loss: str) -> None:
        message = f"topic {partition.topic!r}, partition {partition.partition}: {loss}"
        if not self._accept_loss:
            raise StreamError(f"{message}. To go on from offset {offset:,}, run again with --accept-loss")
        _logger.warning("%s; going on from offset %d", message, offset)
        self._consumer.seek(partition, offset)

    def _measure(self) -> None:
        at_ms, ends = self._watcher.latest
        self.lag = {}
        for partition, position in self._positions.items():
            if partition in ends:
                end = ends[partition]
                self.lag[partition] = max(end, self._consumer.highwater(partition) or 0, position) - position
                if position >= end:
                    self.caught_up_at_ms[partition] = at_ms


def _loss(offset: int, start: int) -> str:
    if offset < start:
        return f"{start - offset:,} messages from offset {offset:,} were deleted before they were read"
    return f"it ends before offset {offset:,}, which was read; the topic was made anew or cut short"


def partition_name(partition: Partition) -> str:
    return f"{partition[0]}[{partition[1]}]"
