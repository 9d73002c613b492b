"""Where a job's results wait between the commit that made them and their files or topic."""

import json
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from skewless.jobs.stream.finishing import SAMPLES
from skewless.jobs.stream.sample_topic import SampleTopic, from_message, to_message
from skewless.jobs.stream.specs import SamplesJob
from skewless.offline.files import write_table
from skewless.online.durable_files import make_folder, sync_folder
from skewless.online.sdk import wall_clock_ms
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.records.sections import encode_section, read_sections

_BOOKS = b"outlet"
_PART_BYTES = 32 << 20
_DRAFT_PREFIX = ".draft-"


def encode_outputs(outputs: Sequence[tuple[str, pa.Table]]) -> bytes:
    sections = (part for name, table in outputs for part in (name.encode(), to_message(table)))
    return b"".join(encode_section(section, compress=False) for section in sections)


def _decode_outputs(data: bytes) -> Iterator[tuple[str, pa.Table]]:
    sections = read_sections(memoryview(data))
    return ((bytes(name).decode(), from_message(next(sections))) for name in sections)


@dataclass
class _Books:
    """Outputs are numbered. Those from `first` to `end` are not in files yet, and those from `sent` not sent.

    `drafts` are files that count as written, and only lack their final names.
    """

    first: int = 0
    sent: int = 0
    end: int = 0
    size: int = 0
    since_ms: int = 0
    drafts: list[tuple[str, str]] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


class Outlet:
    """A file is written under a hidden name, entered in the store, and only then renamed: so exactly once."""

    def __init__(self, job: SamplesJob, folder: Path) -> None:
        self._job, self.aside = job, folder / "aside"
        self._topic = None if job.out_topic is None else SampleTopic(job.cluster, job.out_topic)
        self.store = RocksStore(folder / "store")
        self._books = _Books(**json.loads(self.store.get([_BOOKS])[0] or "{}"))
        self._name_drafts()

    @property
    def counts(self) -> Counter[str]:
        return Counter(self._books.counts)

    def commit(self, outputs: bytes, counts: Mapping[str, int], state: Iterable[tuple[bytes, bytes]]) -> None:
        """Takes in encoded outputs, in one atomic write with the `state` that made them."""
        books, entries = self._books, list(state)
        books.counts = dict(self.counts + Counter(counts))
        if outputs:
            entries.append((_key(books.end), outputs))
            books.since_ms = books.since_ms if books.size else wall_clock_ms()
            books.end, books.size = books.end + 1, books.size + len(outputs)
        self._save(entries)

    def publish(self, *, is_last: bool = False) -> None:
        books = self._books
        if self._topic is not None and books.sent < books.end:
            self.store.sync()
            self._topic.send(self._tables(books.sent).get(SAMPLES, ()))
            books.sent = books.end
            self._save(())
        is_due = is_last or books.size >= _PART_BYTES or wall_clock_ms() - books.since_ms >= self._job.roll_ms
        if books.size and is_due:
            self._roll()

    def close(self) -> None:
        if self._topic is not None:
            self._topic.close()
        self.store.close()

    def _roll(self) -> None:
        books = self._books
        for name, tables in self._tables(books.first).items():
            if name == SAMPLES and self._topic is not None:
                continue
            make_folder(self._folder(name))
            # The columns change only where the job was restarted under another plan.
            runs = groupby(tables, lambda table: (table.schema, table.schema.metadata))
            for number, (_, run) in enumerate(runs):
                table, part = pa.concat_tables(run), f"part-{books.first:012d}-{number}.parquet"
                table = table.sort_by("impression_time") if name == SAMPLES else table
                write_table(table, self._folder(name) / (_DRAFT_PREFIX + part), "parquet")
                books.drafts.append((name, part))
            sync_folder(self._folder(name))
        written = [(_key(number), b"") for number in range(books.first, books.end)]
        books.first, books.size = books.end, 0
        self._save(written)
        self.store.sync()
        self._name_drafts()

    def _name_drafts(self) -> None:
        for name, part in self._books.drafts:
            if (draft := self._folder(name) / (_DRAFT_PREFIX + part)).exists():
                draft.replace(draft.with_name(part))
                sync_folder(draft.parent)
        self._books.drafts = []
        self._save(())

    def _tables(self, first: int) -> dict[str, list[pa.Table]]:
        tables = defaultdict(list)
        for outputs in self.store.get([_key(number) for number in range(first, self._books.end)]):
            for name, table in _decode_outputs(outputs or b""):
                tables[name].append(table)
        return tables

    def _folder(self, name: str) -> Path:
        return self._job.out if name == SAMPLES and self._job.out else self.aside / name

    def _save(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        self.store.write([*entries, (_BOOKS, json.dumps(vars(self._books)).encode())])


def _key(number: int) -> bytes:
    return b"output " + struct.pack(">q", number)
