"""`skewless.TopicFeed`: the training feed's batches, from the samples topic as it grows."""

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
    """In a partition, the next message to read, and how many of its rows are done."""

    offset: int = 0
    row: int = 0


class _Repeats:
    """The topic is written at least once, so a job that restarts sends its last samples again."""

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
    """Yields the same batches as `Feed`, in the order that samples close, from `skewless stream samples`.

    `kafka` has client settings. Iteration waits for more samples, unless the topic has been quiet for
    `until_idle_s`. Ranks divide the topic's partitions, and each has a cursor of its own.

    As in `Feed`, samples that could not be rebuilt as they were served are left out unless `keep_unverified`
    is set, and a message with other features or labels is refused unless `spec` says which to read.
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
        self._spec, self._until_idle_s, self._share = (
            checked_spec(spec),
            until_idle_s,
            ReaderShare(rank, world_size),
        )
        self._start = {} if cursor is None else self._places_in(cursor)
        self._saved_layout = None if cursor is None else cursor_content("a topic", cursor).get("layout")
        self._spec_origin: str | None = None
        self._keep_unverified, self._unverified = bool(keep_unverified), 0

    @property
    def spec(self) -> ModelSpec:
        """Unless one was given, that of the first message, which this waits for.

        Its `negative_rate` is that of the messages read so far.
        """
        if self._spec is not None:
            return self._spec
        with closing(self._messages()) as messages:
            for message in messages:
                return self._spec_from(message)
        raise InputError(f"topic {self._topic!r} has no samples to take a spec from; pass `spec`")

    @property
    def left_out(self) -> dict[str, int]:
        """How many samples this rank's latest iteration has left out so far, by reason: `unverified`."""
        return {UNVERIFIED: self._unverified} if self._unverified else {}

    def __iter__(self) -> Iterator[Batch]:
        places, repeats, batcher = dict(self._start), _Repeats(), None
        waiting: list[Block] = []
        room, self._unverified = self._batch_size, 0
        with closing(self._messages()) as messages:
            for message in messages:
                if batcher is None:
                    batcher = Batcher(self._spec or self._spec_from(message), self._columns)
                    agreement = SchemaCheck(batcher, self._spec_origin)
                with self._naming(message):
                    block, rows = self._block(message, batcher, agreement), repeats.new_rows(message)
                    offset, start = (
                        message.next_offset - 1,
                        self._start.get(message.partition, _PartitionPosition()),
                    )
                    rows = self._trainable(
                        message, rows[rows >= (start.row if offset == start.offset else 0)]
                    )
                while len(rows) >= room:
                    places[message.partition] = _PartitionPosition(offset, int(rows[room - 1]) + 1)
                    yield batcher.batch(gather([*waiting, gather([block], rows[:room])]), _position(places))
                    waiting, rows, room = [], rows[room:], self._batch_size
                waiting += [gather([block], rows)] if len(rows) else []
                room -= len(rows)
                places[message.partition] = _PartitionPosition(message.next_offset)
        if batcher and waiting:
            yield batcher.batch(gather(waiting), _position(places))

    def cursor(self, position: Sequence[int]) -> str:
        """Text from which a later feed goes on right after the batch that has this `position`."""
        layout = layout_fingerprint(self._spec) if self._spec else self._saved_layout
        return cursor_text(
            "a topic", {**self._reader(), "position": list(map(int, position)), "layout": layout}
        )

    def _spec_from(self, message: SampleMessage) -> ModelSpec:
        with self._naming(message):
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
        """Those of the message's rows that go into batches. The others are counted."""
        kept = rows if self._keep_unverified else rows[is_trainable(message.table)[rows]]
        if len(kept) < len(rows) and not self._unverified:
            warning = (
                f"from {self._name_of(message)} on, samples that could not be rebuilt as they were served "
                "are left out; the feed's `left_out` counts them"
            )
            warnings.warn(warning, SkewlessWarning, stacklevel=3)
        self._unverified += len(rows) - len(kept)
        return kept

    def _reader(self) -> dict[str, object]:
        return {"topic": self._topic, "rank": self._share.number, "world_size": self._share.readers}

    def _places_in(self, cursor: str) -> dict[int, _PartitionPosition]:
        content = cursor_content("a topic", cursor)
        if changed := [
            f"{key}={content.get(key)!r}" for key, v in self._reader().items() if content.get(key) != v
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
    def _naming(self, message: SampleMessage) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"cannot read samples from {self._name_of(message)}: {error}") from None

    def _name_of(self, message: SampleMessage) -> str:
        return f"{partition_name((self._topic, message.partition))}:{message.next_offset - 1}"


def _position(places: Mapping[int, _PartitionPosition]) -> tuple[int, ...]:
    return tuple(chain.from_iterable((partition, *place) for partition, place in sorted(places.items())))
