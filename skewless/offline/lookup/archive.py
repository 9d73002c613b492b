"""Reads a source's rows from the archive. Each task reads one segment."""

import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    Emitted,
    Engine,
    Piece,
    Shuffle,
    Span,
    TaskInput,
    require_room,
    scatter,
    time_cuts,
    work_bytes,
    work_for_width,
)
from skewless.offline.lookup.history import History
from skewless.offline.lookup.scans import ScanWriter, SourceScan
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.formats.archive import (
    Commit,
    HistoryMatch,
    Retractions,
    read_commits,
    rows_of_commits,
)
from skewless.pipelines.formats.encoding import decoding, read_sections
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Source, SourceRows

_FILES, _COMMITS = "files", "commits"
_BEFORE_ANY_PIN = -(2**40)
_ARCHIVED_BYTES_PER_ROW = 12  # A low guess, which errs toward more partitions.
_RUNS_PER_TASK, _RUNS_APART = 8, 7919
"""Runs of commits are small, and those of two segments are numbered far apart, so that they spread evenly."""


class _HasCommits(NamedTuple):
    """A task's note that its segment has commits of the source, in the span or not."""

    segment: int


class _CommitTimes(NamedTuple):
    numbers: Ints
    time_ms: Ints


def last_commit(reader: StateReader) -> int:
    return reader.last_commit(list(reader.archive_segments()))


def scan_archive(
    engine: Engine, reader: StateReader, leaf: Source, span: Span, through: int, sampled: Collection[str] = ()
) -> SourceScan:
    """Reads the rows in `span` that were committed up to commit `through`, and marks the retracted ones."""
    segments = reader.narrowed(leaf, span.first_ms).archive_segments()
    size = sum(size for start, size in segments.items() if start <= through)
    partitions = engine.partitions_for(size / _ARCHIVED_BYTES_PER_ROW * work_bytes(leaf.types.values()))
    kept = Span() if engine.in_memory else span
    writer = ScanWriter(leaf, kept, kept, frozenset(sampled), partitions, may_repeat=False)
    retractions = _retractions(engine, reader, leaf, span, through)

    def send(number: int, commits: list[Commit]) -> Emitted:
        return writer.send(number, retractions().rows(leaf, commits))

    scan = writer.finish(engine, _read_commits(engine, reader, leaf, span, through, send, partitions))
    return replace(scan, span=span)


def scan_as_arrived(
    history: History, reader: StateReader, served: Plan, leaf: Source, span: Span, sampled: Collection[str]
) -> SourceScan:
    """Reads the archive's rows together with those that only the files have, to be read by pin.

    This serves features that `served`, the plan of the time, did not have. A row that was ingested live
    counts from its commit on. A row that was loaded in bulk, or never, counts from its declared arrival. So
    do all rows of a source that `served` did not ingest.

    A file's row can only match a committed row of the same time, so the two are partitioned by time.
    """
    scans = [history.scan(leaf, span)] if history.has(leaf) else []
    engine, to_read, through = history.engine, history.span_to_read(leaf, span), last_commit(reader)
    sized = scans if engine.in_memory else [*scans, scan_archive(engine, reader, leaf, to_read, through)]
    partitions = engine.partitions_for(sum(scan.count for scan in sized) * work_bytes(leaf.types.values()))
    cuts = time_cuts([sample for scan in sized for sample in scan.samples], partitions)
    writer = ScanWriter.of(leaf, span, to_read, frozenset(sampled), partitions)
    retractions = _retractions(engine, reader, leaf, to_read, through)

    def send_rows(_: int, rows: SourceRows) -> Emitted:
        return scatter(rows, cuts.searchsorted(rows.time_ms, "right"), _FILES)

    def match(inputs: TaskInput) -> Emitted:
        commits = list(read_commits(io.BytesIO(b"".join(inputs.pieces(_COMMITS))), "a shuffle"))
        rows = _as_arrived(served, leaf, inputs.rows(_FILES, SourceRows.empty(leaf)), commits, retractions())
        is_own = cuts.searchsorted(rows.time_ms, "right") == inputs.number
        return writer.send(inputs.number, rows if is_own.all() else rows.take(np.flatnonzero(is_own)))

    committed = _read_commits(
        engine,
        reader,
        leaf,
        to_read,
        through,
        lambda _, commits: _send_by_time(leaf, cuts, commits),
        partitions,
    )
    if not scans and not committed.notes(_HasCommits):
        history.scan(leaf, span)  # Raises, as the source has no path.
    files = [scan.within(to_read, repeats=True).shuffle(send_rows, partitions) for scan in scans]
    return writer.finish(engine, engine.step([*files, committed], match, partitions))


def commit_times(engine: Engine, reader: StateReader, source: Source, span: Span, through: int) -> Ints:
    """Returns, by number, when each commit with rows in `span` was made. Other places may hold 0."""

    def report(_: int, commits: list[Commit]) -> Emitted:
        numbers, time_ms = [commit.number for commit in commits], [commit.time_ms for commit in commits]
        return [_CommitTimes(np.array(numbers, np.int64), np.array(time_ms, np.int64))]

    commit_ms = np.zeros(through + 1, np.int64)
    for found in _read_commits(engine, reader, source, span, through, report, 1).notes(_CommitTimes):
        commit_ms[found.numbers] = found.time_ms
    return commit_ms


def commit_work_bytes(commit: Commit) -> int:
    """Estimates the memory needed to work on the commit's rows."""
    with decoding(f"commit {commit.number} of the archive"):
        size = len(next(read_sections(commit.section)))
    return commit.row_count * work_for_width(size / max(commit.row_count, 1))


def _retractions(
    engine: Engine, reader: StateReader, leaf: Source, span: Span, through: int
) -> Callable[[], Retractions]:
    """Returns what gives any task the retractions of the source's rows in `span`."""
    commits = reader.retractions(0, through).commits
    own = (c for c in commits if c.source == leaf.name and c.note.newest_ms >= span.first_ms)
    frames = engine.broadcast(b"".join(map(Commit.frame, own)))
    return lambda: Retractions(read_commits(io.BytesIO(frames()), "a broadcast"))


def _as_arrived(
    served: Plan, leaf: Source, files: SourceRows, commits: Sequence[Commit], retractions: Retractions
) -> SourceRows:
    match = HistoryMatch(leaf, files, commits, retractions)
    unloaded = files.take(match.unarchived_rows)
    parts = [replace(unloaded, commit=np.full(len(unloaded), _BEFORE_ANY_PIN))]
    # A corrected row counts from its declared arrival, so the row that it replaced must never count.
    archived = match.archived() if leaf.is_timeless else match.archived().standing()
    if archived.commit is not None:
        then = served.sources.get(leaf.name)
        was_ingested = then is not None and then.rows_fingerprint == leaf.rows_fingerprint
        # In a table with no time, only its commit can date a row that replaced another.
        loads = [c.number for c in commits[: 1 if leaf.is_timeless else None] if c.note.is_history]
        is_unpinned = np.isin(archived.commit, loads) | (not was_ingested)
        parts.append(replace(archived, commit=archived.commit + is_unpinned * _BEFORE_ANY_PIN))
    return SourceRows.concat(leaf, parts)


def _send_by_time(leaf: Source, cuts: Ints, commits: list[Commit]) -> Emitted:
    """Sends each commit whole to every partition that any of its rows belongs to."""
    if not len(cuts):
        yield Piece(0, _COMMITS, b"".join(map(Commit.frame, commits)))
    elif (rows := rows_of_commits(leaf, commits)).commit is not None:
        destinations, numbers = (
            cuts.searchsorted(rows.time_ms, "right"),
            [commit.number for commit in commits],
        )
        for partition in np.unique(destinations).tolist():
            wanted = compress(commits, np.isin(numbers, rows.commit[destinations == partition]))
            yield Piece(partition, _COMMITS, b"".join(map(Commit.frame, wanted)))


def _read_commits(
    engine: Engine,
    reader: StateReader,
    source: Source,
    span: Span,
    through: int,
    task: Callable[[int, list[Commit]], Emitted],
    partitions: int,
) -> Shuffle:
    """Runs `task` on runs of the source's commits, leaving out those that end before `span`."""
    reader = reader.narrowed(source, span.first_ms)
    starts = [start for start in reader.archive_segments() if start <= through]
    in_memory, run_bytes, limit_bytes = (
        engine.in_memory,
        engine.task_bytes // _RUNS_PER_TASK,
        engine.sizing.limit_bytes,
    )

    def read(number: int, start: int) -> Emitted:
        # With the next segment in view, a gap after this one is noticed.
        ahead = starts[number : number + 2]
        last = min(ahead[1] - 1, through) if len(ahead) > 1 else through
        commits = reader.commits_in(ahead, source, start - 1 if number else 0, last)
        if any(commit.is_of(leaf) for leaf in source.leaves for commit in commits):
            yield _HasCommits(start)
        needed = [commit for commit in commits if commit.note.newest_ms >= span.first_ms]
        for place, run in enumerate([needed] if in_memory else _runs(needed, run_bytes, limit_bytes)):
            yield from task(number * _RUNS_APART + place, run)

    return engine.each(starts, read, partitions)


def _runs(commits: list[Commit], run_bytes: int, limit_bytes: int) -> Iterator[list[Commit]]:
    """Yields the commits in order, in runs of about `run_bytes` of work. There is at least one run."""
    run: list[Commit] = []
    size = 0
    for commit in commits:
        own = commit_work_bytes(commit)
        require_room(own, limit_bytes, f"commit {commit.number} of the archive is read whole")
        if run and size + own > run_bytes:
            yield run
            run, size = [], 0
        run.append(commit)
        size += own
    yield run
