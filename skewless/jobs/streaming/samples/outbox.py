"""Stores a job's output with the commit that made it, and then publishes it to files or to a topic."""

import json
import logging
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from skewless.clock import wall_clock_ms
from skewless.files import make_folder, publish_draft
from skewless.jobs.streaming.job import JobFolder, StreamSamplesJob, join_fingerprint
from skewless.jobs.streaming.samples.output_tables import SAMPLES, no_samples
from skewless.jobs.streaming.topics import SampleTopic, from_message, to_message
from skewless.offline.io.writers import write_table
from skewless.online.kafka import BrokersAway
from skewless.online.stores import RocksStore
from skewless.pipelines.formats.encoding import encode_section, read_sections
from skewless.pipelines.joins.live import Channels
from skewless.pipelines.joins.live.dataflow import NEVER_MS

_PROGRESS, _OUTPUT = b"outlet", b"output "
_EMPTY = "empty.parquet"
_PART_BYTES = 32 << 20
_DRAFT_PREFIX = ".draft-"
_logger = logging.getLogger("skewless")


def encode_outputs(outputs: Sequence[tuple[str, pa.Table]]) -> bytes:
    sections = (part for name, table in outputs for part in (name.encode(), to_message(table)))
    return b"".join(encode_section(section, compress=False) for section in sections)


def _decode_outputs(data: bytes) -> Iterator[tuple[str, pa.Table]]:
    sections = read_sections(memoryview(data))
    return ((bytes(name).decode(), from_message(next(sections))) for name in sections)


@dataclass
class _OutboxProgress:
    """How far the outbox has come. It is stored as JSON, so the names of its fields must not change.

    Outputs are numbered. Those from `first` to `end` are not in files yet, and those from `sent` have not
    been sent. `drafts` are files that count as written, and only lack their final names. `generation` counts
    the changes of `join`, and `is_clearing` says that the previous join's state is still being removed.
    """

    first: int = 0
    sent: int = 0
    end: int = 0
    size: int = 0
    since_ms: int = 0
    drafts: list[tuple[str, str]] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    join: str = ""
    generation: int = 0
    is_clearing: bool = False
    closed_ms: list[int] = field(default_factory=list)


class Outbox:
    """Publishes each file exactly once: it is written under a hidden name, recorded, and only then renamed.

    If the join has changed, this clears the job's state, and `job` says which samples had already closed.
    """

    def __init__(self, job: StreamSamplesJob, channels: Channels, folder: JobFolder) -> None:
        self._job, self._channels, self.aside = job, channels, folder.path / "aside"
        self._topic = None if job.out_topic is None else SampleTopic(job.cluster, job.out_topic)
        self.store = RocksStore(folder.path / "store")
        self._progress = _OutboxProgress(**json.loads(self.store.get([_PROGRESS])[0] or "{}"))
        self._progress.closed_ms = self._progress.closed_ms or [NEVER_MS] * folder.buckets
        self._follow_join()
        self._name_drafts()

    @property
    def job(self) -> StreamSamplesJob:
        return replace(self._job, closed_ms=tuple(self._progress.closed_ms))

    @property
    def generation(self) -> int:
        return self._progress.generation

    @property
    def counts(self) -> Counter[str]:
        return Counter(self._progress.counts)

    def commit(
        self,
        outputs: bytes,
        counts: Mapping[str, int],
        state: Iterable[tuple[bytes, bytes]],
        watermarks_ms: Iterable[tuple[int, int]],
    ) -> None:
        """Stores encoded outputs in one atomic write with the `state` and the watermarks that made them."""
        progress, entries = self._progress, list(state)
        for bucket, watermark_ms in watermarks_ms:
            progress.closed_ms[bucket] = max(
                progress.closed_ms[bucket], watermark_ms - self._channels.closing_ms
            )
        progress.counts = dict(self.counts + Counter(counts))
        if outputs:
            entries.append((_key(progress.end), outputs))
            progress.since_ms = progress.since_ms if progress.size else wall_clock_ms()
            progress.end, progress.size = progress.end + 1, progress.size + len(outputs)
        self._save(entries)

    def publish(self, *, is_last: bool = False) -> None:
        progress = self._progress
        if self._topic is not None and progress.sent < progress.end:
            self.store.sync()
            try:
                self._topic.send(self._tables(progress.sent).get(SAMPLES, ()))
            except BrokersAway as error:
                if is_last:
                    raise
                _logger.warning("%s; trying again", error)
                return
            progress.sent = progress.end
            self._save(())
        is_due = (
            is_last
            or progress.size >= _PART_BYTES
            or wall_clock_ms() - progress.since_ms >= self._job.roll_ms
        )
        if progress.size and is_due:
            self._roll()
        if is_last and (out := self._job.out) and not any(out.glob("part-*")):
            write_table(no_samples(self._job, self._channels), out / _EMPTY, "parquet")

    def close(self) -> None:
        if self._topic is not None:
            self._topic.close()
        self.store.close()

    def _follow_join(self) -> None:
        progress, join = self._progress, join_fingerprint(self._channels)
        if progress.join not in ("", join):
            _logger.warning("the join has changed; reading the topics again for the samples that were open")
            progress.generation, progress.is_clearing = progress.generation + 1, True
            progress.counts = {name: progress.counts.get(name, 0) for name in ("written", "verified")}
        progress.join = join
        if progress.is_clearing:
            self._save(())
            for keys in self.store.scan(b""):
                self.store.write((key, b"") for key in keys if not key.startswith((_PROGRESS, _OUTPUT)))
            progress.is_clearing = False

    def _roll(self) -> None:
        progress = self._progress
        for name, tables in self._tables(progress.first).items():
            if name == SAMPLES and self._topic is not None:
                continue
            make_folder(self._folder(name))
            # The columns change only where the job was restarted under another plan.
            runs = groupby(tables, lambda table: (table.schema, table.schema.metadata))
            for number, (_, run) in enumerate(runs):
                table, part = pa.concat_tables(run), f"part-{progress.first:012d}-{number}.parquet"
                table = table.sort_by("impression_time") if name == SAMPLES else table
                write_table(table, self._folder(name) / (_DRAFT_PREFIX + part), "parquet")
                progress.drafts.append((name, part))
        written = [(_key(number), b"") for number in range(progress.first, progress.end)]
        progress.first, progress.size = progress.end, 0
        self._save(written)
        self.store.sync()
        self._name_drafts()

    def _name_drafts(self) -> None:
        for name, part in self._progress.drafts:
            if (draft := self._folder(name) / (_DRAFT_PREFIX + part)).exists():
                draft.with_name(_EMPTY).unlink(missing_ok=True)
                publish_draft(draft, draft.with_name(part))
        self._progress.drafts = []
        self._save(())

    def _tables(self, first: int) -> dict[str, list[pa.Table]]:
        tables = defaultdict(list)
        for outputs in self.store.get([_key(number) for number in range(first, self._progress.end)]):
            for name, table in _decode_outputs(outputs or b""):
                tables[name].append(table)
        return tables

    def _folder(self, name: str) -> Path:
        return self._job.out if name == SAMPLES and self._job.out else self.aside / name

    def _save(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        self.store.write([*entries, (_PROGRESS, json.dumps(vars(self._progress)).encode())])


def _key(number: int) -> bytes:
    return _OUTPUT + struct.pack(">q", number)
