"""Writes and reads a topic of samples. A message is an Arrow IPC stream of many rows, with its schema."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.jobs.streaming.topics.reader import ALONE, ReaderShare, TopicReader, partition_name
from skewless.online.kafka import Cluster, checked_topic
from skewless.pipelines.columns import Column, from_arrow, hash_text, to_arrow

SAMPLE_ID = "sample_id"

_SEND_WAIT_S = 130  # Just over the producer's own time limit for a delivery.


class SampleMessage(NamedTuple):
    table: pa.Table
    partition: int
    next_offset: int


def to_message(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def from_message(message: bytes | memoryview) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(message)).read_all()


class SampleTopic:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, checked_topic(topic)
        self._producer = cluster.producer()

    def send(self, tables: Iterable[pa.Table]) -> None:
        """Returns once the brokers have all of it. All of a sample's rows go to one partition, in order."""
        with self._cluster.failing_to(f"write topic {self._topic!r} in"):
            partitions = sorted(self._producer.partitions_for(self._topic))
            sent = [
                self._producer.send(self._topic, message, partition=partition)
                for table in tables
                for partition, part in zip(partitions, _by_id(table, len(partitions)), strict=True)
                for message in _messages(part, self._cluster.message_bytes)
            ]
            for future in sent:
                future.get(_SEND_WAIT_S)

    def close(self) -> None:
        self._producer.close(timeout=1)


def read_samples(
    cluster: Cluster,
    topic: str,
    offsets: Mapping[int, int] | None = None,
    until_idle_s: float | None = None,
    share: ReaderShare = ALONE,
) -> Iterator[SampleMessage]:
    """Yields the messages from `offsets` or from the start, until the topic is quiet for `until_idle_s`."""
    positions = {(topic, partition): offset for partition, offset in (offsets or {}).items()}
    with closing(TopicReader(cluster, [topic], lambda: positions, share=share)) as reader:
        while until_idle_s is None or reader.quiet_ms < until_idle_s * 1000:
            polled = reader.poll()
            positions |= {partition: offset for partition, (_, offset) in polled.advances.items()}
            for partition, records in polled.messages.items():
                for record in records:
                    try:
                        table = from_message(record.value or b"")
                        table.validate(full=True)
                    except (pa.ArrowException, OSError) as error:
                        place = f"{partition_name(partition)}:{record.offset}"
                        raise InputError(f"{place}: the message holds no samples: {error}") from None
                    yield SampleMessage(table, partition[1], record.offset + 1)


def _by_id(table: pa.Table, count: int) -> Iterator[pa.Table]:
    shares = hash_text(from_arrow(table[SAMPLE_ID])) % count
    for share in range(count):
        yield table.take(to_arrow(Column.ints(np.flatnonzero(shares == share))))


def _messages(table: pa.Table, limit: int) -> Iterator[bytes]:
    if not table.num_rows:
        return
    if len(message := to_message(table)) <= limit or table.num_rows == 1:
        yield message
        return
    rows = math.ceil(table.num_rows / (len(message) // limit + 1))
    for start in range(0, table.num_rows, rows):
        yield from _messages(table.slice(start, rows), limit)
