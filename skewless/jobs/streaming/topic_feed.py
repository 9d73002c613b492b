"""Reads training batches from a topic of samples as it grows. This is `skewless.TopicFeed`."""

import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError, SkewlessWarning
from skewless.jobs.streaming.samples import REVISION
from skewless.jobs.streaming.topics import SAMPLE_ID, ReaderShare, SampleMessage, partition_name, read_samples
from skewless.offline.feed import (
    UNVERIFIED,
    Batch,
    Batcher,
    Block,
    SchemaCheck,
    check_continues,
    check_rank,
    checked_columns,
    checked_spec,
    cursor_content,
    cursor_text,
    damaged_cursor,
    gather,
    layout_fingerprint,
)
from skewless.offline.io.writers import by_sample, is_trainable, read_metadata
from skewless.online.kafka import Cluster, checked_topic
from skewless.pipelines.columns import from_table, hash_text, pack
from skewless.pipelines.intake import whole_number
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import ModelSpec

_REMEMBERED_SAMPLES = 250_000


class _PartitionPosition(NamedTuple):
    """The offset of a partition's next message to read, and how many of its rows have been read already."""

    offset: int = 0
    row: int = 0


class _Repeats:
    """Drops the samples that a restarted job sent again, as the topic is written at least once."""

    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._earlier: set[int] = set()

    def new_rows(self, message: SampleMessage) -> Ints:
        marks = [name for name in (SAMPLE_ID, REVISION) if name in message.table.column_names]
        if SAMPLE_ID not in marks:
            raise InputError(f"they have no column {SAMPLE_ID!r}")
        hashes = hash_text(pack(list(from_table(message.table.select(marks)).values())))
        new = set(hashes.tolist()).difference(self._recent).difference(self._earlier)
        self._recent |= new
        if len(self._recent) >= _REMEMBERED_SAMPLES:
            self._recent, self._earlier = set(), self._recent
        return np.flatnonzero(np.isin(hashes, list(new)))


class TopicFeed:
    """Reads the topic that `skewless stream samples --out-topic` writes, for online learning.

    Iterating yields the same `Batch` objects as `Feed` does, in the order of the messages. It waits for more
    samples for ever, unless `until_idle_s` is given. Samples that were sent twice are read once.

    Args:
        brokers: The Kafka brokers, as `HOST:PORT`, with commas between several.
        topic: The topic of samples.
        kafka: Client settings, as `--kafka` takes them.
        batch_size: The number of samples in a batch.
        columns: Other columns to carry along, in `Batch.columns`.
        spec: The features and labels to read. By default they are those of the first message, and a
            message with others is an error.
        cursor: Text that `cursor()` returned, to go on from. By default the feed reads from the start.
        until_idle_s: Ends the iteration, with a last short batch, once the topic has been quiet this long.
        rank: This reader's number, from 0. Each rank has its own cursor.
        world_size: The number of readers that divide the topic's partitions.
        keep_unverified: Also reads the samples that could not be rebuilt as they were served.

    Raises:
        InputError: An argument is invalid, or the cursor is of another feed. During iteration, a message
            holds no samples or does not fit the spec.
        StreamError: During iteration, the brokers cannot be reached or the topic cannot be read.

    In this example, the first lines send one message in place of the streaming job.

    >>> import io, kafka, pyarrow as pa, pyarrow.parquet as pq
    >>> samples = pq.read_table("samples.parquet")[:5].append_column("sample_id", [list("abcde")])
    >>> with pa.ipc.new_stream(message := io.BytesIO(), samples.schema) as writer:
    ...     writer.write_table(samples)
    >>> producer = kafka.KafkaProducer(bootstrap_servers="127.0.0.1:9092", api_version=(2, 3))
    >>> sent = producer.send("samples", message.getvalue()).get()
    >>> producer.close()

    >>> options = {"kafka": {"api_version": "2.3"}, "batch_size": 2, "until_idle_s": 1}
    >>> feed = skewless.TopicFeed("127.0.0.1:9092", "samples", **options)
    >>> batches = list(feed)
    >>> [len(batch) for batch in batches]
    [2, 2, 1]
    >>> saved = feed.cursor(batches[0].position)
    >>> [len(batch) for batch in skewless.TopicFeed("127.0.0.1:9092", "samples", cursor=saved, **options)]
    [2, 1]
    """

    def __init__(
        self,
        brokers: str,
        topic: str,
        *,
        kafka: Mapping[str, str] | None = None,
        batch_size: int = 1024,
        columns: Sequence[str] = (),
        spec: ModelSpec | None = None,
        cursor: str | None = None,
        until_idle_s: float | None = None,
        rank: int = 0,
        world_size: int = 1,
        keep_unverified: bool = False,
    ) -> None:
        check_rank(rank, world_size)
        if until_idle_s is not None and not (isinstance(until_idle_s, int | float) and until_idle_s >= 0):
            raise InputError(f"`until_idle_s` must be a number of seconds, not {until_idle_s!r}")
        self._cluster, self._topic = Cluster(brokers, kafka or {}), checked_topic(topic)
        self._batch_size, self._columns = whole_number("batch_size", batch_size, 1), checked_columns(columns)
        self._spec, self._until_idle_s = checked_spec(spec), until_idle_s
        self._share = ReaderShare(rank, world_size)
        self._start = {} if cursor is None else self._positions_in(cursor)
        self._saved_layout = None if cursor is None else cursor_content("a topic", cursor).get("layout")
        self._spec_origin: str | None = None
        self._keep_unverified, self._unverified = bool(keep_unverified), 0

    @property
    def spec(self) -> ModelSpec:
        """The features and labels of the batches. If none were given, this waits for the first message.

        Its `negative_rate` is that of the messages read so far.

        Raises:
            InputError: No spec was given, and the topic stayed empty for `until_idle_s`.
        """
        if self._spec is not None:
            return self._spec
        with closing(self._messages()) as messages:
            for message in messages:
                return self._spec_from(message)
        raise InputError(f"topic {self._topic!r} has no samples to take a spec from; pass `spec`")

    @property
    def left_out(self) -> dict[str, int]:
        """The samples that the latest iteration has left out so far, as a count under `unverified`."""
        return {UNVERIFIED: self._unverified} if self._unverified else {}

    def __iter__(self) -> Iterator[Batch]:
        """Yields batches. Each iteration starts again from the feed's `cursor`, or from the start."""
        positions, repeats, batcher = dict(self._start), _Repeats(), None
        waiting: list[Block] = []
        room, self._unverified = self._batch_size, 0
        with closing(self._messages()) as messages:
            for message in messages:
                if batcher is None:
                    batcher = Batcher(self._spec or self._spec_from(message), self._columns)
                    agreement = SchemaCheck(batcher, self._spec_origin)
                with self._naming_in_errors(message):
                    block, rows = self._block(message, batcher, agreement), repeats.new_rows(message)
                    offset = message.next_offset - 1
                    start = self._start.get(message.partition, _PartitionPosition())
                    rows = self._trainable(
                        message, rows[rows >= (start.row if offset == start.offset else 0)]
                    )
                while len(rows) >= room:
                    positions[message.partition] = _PartitionPosition(offset, int(rows[room - 1]) + 1)
                    yield batcher.batch(
                        gather([*waiting, gather([block], rows[:room])]), _flattened(positions)
                    )
                    waiting, rows, room = [], rows[room:], self._batch_size
                waiting += [gather([block], rows)] if len(rows) else []
                room -= len(rows)
                positions[message.partition] = _PartitionPosition(message.next_offset)
        if batcher and waiting:
            yield batcher.batch(gather(waiting), _flattened(positions))

    def cursor(self, position: Sequence[int]) -> str:
        """Returns text from which a later feed goes on right after a batch. Save it with the model.

        Args:
            position: The `position` of the last batch that the model has trained on.

        >>> feed = skewless.TopicFeed("127.0.0.1:9092", "samples")
        >>> saved = feed.cursor(())  # This is the position before the first batch.
        >>> resumed = skewless.TopicFeed("127.0.0.1:9092", "samples", cursor=saved)
        """
        layout = layout_fingerprint(self._spec) if self._spec else self._saved_layout
        return cursor_text(
            "a topic", {**self._identity(), "position": list(map(int, position)), "layout": layout}
        )

    def _spec_from(self, message: SampleMessage) -> ModelSpec:
        with self._naming_in_errors(message):
            spec = read_metadata(message.table.schema).spec
            check_continues(self._saved_layout, spec)
        self._spec, self._spec_origin = spec, self._name_of(message)
        return spec

    def _block(self, message: SampleMessage, batcher: Batcher, agreement: SchemaCheck) -> Block:
        schema = message.table.schema
        types = dict(zip(schema.names, schema.types, strict=True))
        agreement.check(self._name_of(message), read_metadata(schema), types)
        self._spec = replace(batcher.spec, negative_rate=agreement.negative_rate)
        return batcher.block(by_sample(message.table.select(batcher.names)))

    def _trainable(self, message: SampleMessage, rows: Ints) -> Ints:
        """Returns those of the message's `rows` that go into batches, and counts the others."""
        kept = rows if self._keep_unverified else rows[is_trainable(message.table)[rows]]
        if len(kept) < len(rows) and not self._unverified:
            warning = (
                f"from {self._name_of(message)} on, samples that could not be rebuilt as they were served "
                "are left out; the feed's `left_out` counts them"
            )
            warnings.warn(warning, SkewlessWarning, stacklevel=3)
        self._unverified += len(rows) - len(kept)
        return kept

    def _identity(self) -> dict[str, object]:
        return {"topic": self._topic, "rank": self._share.number, "world_size": self._share.readers}

    def _positions_in(self, cursor: str) -> dict[int, _PartitionPosition]:
        content = cursor_content("a topic", cursor)
        if changed := [
            f"{key}={content.get(key)!r}" for key, v in self._identity().items() if content.get(key) != v
        ]:
            raise InputError(f"the cursor is of a feed with {', '.join(changed)}")
        try:
            triples = np.array(content["position"], np.uint64).reshape(-1, 3).tolist()
        except (LookupError, TypeError, ValueError, OverflowError):
            raise damaged_cursor() from None
        return {partition: _PartitionPosition(offset, row) for partition, offset, row in triples}

    def _messages(self) -> Generator[SampleMessage, None, None]:
        offsets = {partition: place.offset for partition, place in self._start.items()}
        yield from read_samples(self._cluster, self._topic, offsets, self._until_idle_s, self._share)

    @contextmanager
    def _naming_in_errors(self, message: SampleMessage) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"cannot read samples from {self._name_of(message)}: {error}") from None

    def _name_of(self, message: SampleMessage) -> str:
        return f"{partition_name((self._topic, message.partition))}:{message.next_offset - 1}"


def _flattened(positions: Mapping[int, _PartitionPosition]) -> tuple[int, ...]:
    return tuple(chain.from_iterable((partition, *place) for partition, place in sorted(positions.items())))
