"""The records of the Flink jobs. Each is a whole batch, since Flink's cost for a Python record is high."""

from __future__ import annotations

import base64
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skewless.jobs.streaming.topics import from_message, to_message
from skewless.pipelines.columns import from_table, hash_text, to_table
from skewless.pipelines.formats.encoding import encode_section, read_sections
from skewless.pipelines.joins.live import ACTIVITY
from skewless.pipelines.joins.live.dataflow import KEY, NEVER_MS, Flow, Progress, RecordRows


class Mark(NamedTuple):
    """What a sender says of all that it has sent so far.

    A reader gives its `progress`, and a step its `watermark_ms`. `run_id` names the run, once all of the
    readers before it have been heard in that run. They are done when they have found their topics idle.
    """

    progress: Progress = Progress()
    watermark_ms: int = NEVER_MS
    run_id: str | None = None
    is_done: bool = False

    @staticmethod
    def of_json(fields: list) -> Mark:  # type: ignore[type-arg]
        return Mark(Progress(*fields[0]), *fields[1:])

    @staticmethod
    def merged(marks: Collection[Mark]) -> Mark:
        runs = {mark.run_id for mark in marks}
        return Mark(
            Progress.merged(mark.progress for mark in marks),
            min(mark.watermark_ms for mark in marks),
            runs.pop() if len(runs) == 1 else None,
            all(mark.is_done for mark in marks),
        )


@dataclass
class Parcel:
    """From one bucket of a step to one of the next. `batches` are Arrow IPC, each with its channel.

    Counts, and each reader's lag, ride along until they reach a report.
    """

    sender: int
    mark: Mark
    batches: list[tuple[str, bytes]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    lags: dict[str, dict[str, int]] = field(default_factory=dict)

    def encode(self) -> bytes:
        head = json.dumps(
            [self.sender, self.mark, self.counts, self.lags, [name for name, _ in self.batches]]
        )
        parts = [head.encode(), *(data for _, data in self.batches)]
        return b"".join(encode_section(part, compress=False) for part in parts)

    @staticmethod
    def decode(data: bytes) -> Parcel:
        head, *batches = map(bytes, read_sections(memoryview(data)))
        sender, mark, counts, lags, names = json.loads(head)
        return Parcel(
            sender, Mark.of_json(mark), list(zip(names, batches, strict=True)), Counter(counts), lags
        )


def unpack_into(flow: Flow, batches: Iterable[tuple[str, bytes]]) -> None:
    for channel, data in batches:
        flow.send(channel, RecordRows(from_table(from_message(data))))


def by_bucket(flow: Flow, buckets: int, own: int) -> Mapping[int, list[tuple[str, bytes]]]:
    """The flow's rows, by the hash of their key. Those with no key stay in their `own` bucket.

    A source's activity goes to every bucket.
    """
    batches = defaultdict(list)
    for channel, parts in flow.channels.items():
        for rows in parts:
            if channel.startswith(ACTIVITY):
                for bucket in range(buckets):
                    batches[bucket].append((channel, to_message(to_table(rows.columns))))
                continue
            places = hash_text(rows[KEY]) % buckets if KEY in rows.columns else np.full(len(rows), own)
            for bucket in np.unique(places).tolist():
                table = to_table(rows.where(places == bucket).columns)
                batches[bucket].append((channel, to_message(table)))
    return batches


@dataclass
class SinkReport:
    """A line of Flink's file sink, which commits it with a checkpoint. A sender's `serial` rises."""

    sender: int
    serial: int
    mark: Mark
    counts: Mapping[str, int]
    lags: Mapping[str, Mapping[str, int]]
    outputs: bytes = b""

    def encode(self) -> str:
        head = json.dumps([self.sender, self.serial, self.mark, self.counts, self.lags])
        return f"{base64.b64encode(self.outputs).decode()} {head}"

    @staticmethod
    def decode(line: bytes) -> SinkReport:
        outputs, _, head = line.partition(b" ")
        sender, serial, mark, counts, lags = json.loads(head)
        return SinkReport(sender, serial, Mark.of_json(mark), counts, lags, base64.b64decode(outputs))
