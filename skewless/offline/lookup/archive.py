"""A source's rows in the archive, held as those of its files are. A task reads one segment."""

import io
from collections.abc import Callable, Collection, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    Emitted,
    Engine,
    Part,
    Piece,
    Shuffle,
    Span,
    carrier,
    refuse_unless_held,
    rows_table,
    scatter,
    table_rows,
    time_cuts,
    work_bytes,
    work_for_width,
)
from skewless.offline.lookup.arrived import arrived_rows
from skewless.offline.lookup.scans import Dealer, Held, Sources
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.columns import INT64_MAX, join_bytes
from skewless.pipelines.formats.archive import Commit, read_commits, rows_of_commits
from skewless.pipelines.formats.encoding import decoding, read_sections
from skewless.pipelines.intake import has_repeats
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Source, SourceRows

_FILES, _COMMITS = "files", "commits"
_ARCHIVED_BYTES_PER_ROW = 12  # A low guess, which errs toward more parts.
_RUNS_PER_TASK, _RUNS_APART = 8, 7919
"""Runs of commits are small, and those of two segments are numbered far apart, so that they spread evenly."""


class _Found(NamedTuple):
    """A segment has commits of the source, in the span or not."""

    start: int


def hold_archived(
    engine: Engine, reader: StateReader, leaf: Source, span: Span, through: int, sampled: Collection[str]
) -> Held:
    """Up to commit `through`."""
    size = sum(size for start, size in reader.archive_segments().items() if start <= through)
    parts = engine.parts_for(size / _ARCHIVED_BYTES_PER_ROW * work_bytes(leaf.types.values()))
    deal = Dealer(leaf, span, span, False, tuple(sampled), parts)
    shuffle = _scan(
        engine, reader, leaf, span, through, lambda n, commits: deal(n, rows_of_commits(leaf, commits)), parts
    )
    return Held(leaf, span, shuffle, False)


def hold_arrived(
    sources: Sources, reader: StateReader, served: Plan, leaf: Source, span: Span, sampled: Collection[str]
) -> Held:
    """What `ArrivedRows` gives. Only rows of one time pair, so files and commits meet by time."""
    engine, read_span = sources.engine, sources.read_span(leaf, span)
    archived = hold_archived(engine, reader, leaf, read_span, INT64_MAX, ())
    files = [sources.hold(leaf, span)] if sources.has(leaf) or not archived.shuffle.notes(_Found) else []
    parts = engine.parts_for(sum(side.rows for side in (archived, *files)) * work_bytes(leaf.types.values()))
    cuts = time_cuts([sample for side in (archived, *files) for sample in side.samples], parts)
    deal = Dealer(leaf, span, read_span, has_repeats(leaf), tuple(sampled), parts)

    def send_files(rows: SourceRows) -> Emitted:
        return scatter(rows_table(rows), cuts.searchsorted(rows.time_ms, "right"), _FILES)

    def pair(part: Part) -> Emitted:
        table, frames = part.table(_FILES), b"".join(t["frames"][0].as_py() for t in part.tables(_COMMITS))
        own = SourceRows.empty(leaf) if table is None else table_rows(table)
        rows = arrived_rows(served, leaf, own, list(read_commits(io.BytesIO(frames), "a shuffle")))
        return deal(
            part.number, rows.take(np.flatnonzero(cuts.searchsorted(rows.time_ms, "right") == part.number))
        )

    sent = [side.routed(engine, send_files, parts, repeats=True) for side in files]
    sent.append(
        _scan(engine, reader, leaf, read_span, INT64_MAX, lambda _, c: _by_time(leaf, cuts, c), parts)
    )
    return Held(leaf, span, engine.step(sent, pair, parts), has_repeats(leaf))


def _by_time(leaf: Source, cuts: Ints, commits: list[Commit]) -> Emitted:
    """Each commit goes whole to every part that any of its rows belongs to."""
    rows = rows_of_commits(leaf, commits)
    if rows.commit is not None:
        parts, numbers = cuts.searchsorted(rows.time_ms, "right"), [commit.number for commit in commits]
        for part in np.unique(parts).tolist():
            wanted = compress(commits, np.isin(numbers, rows.commit[parts == part]))
            yield Piece(part, _COMMITS, carrier({}, frames=join_bytes([b"".join(map(Commit.frame, wanted))])))


def _scan(
    engine: Engine,
    reader: StateReader,
    leaf: Source,
    span: Span,
    through: int,
    task: Callable[[int, list[Commit]], Emitted],
    parts: int,
) -> Shuffle:
    starts = [start for start in reader.archive_segments() if start <= through]
    through = reader.last_commit(starts) if through == INT64_MAX else through

    def read(number: int, start: int) -> Emitted:
        # With the next segment in view, a gap after this one is noticed.
        ahead = starts[number : number + 2]
        last = min(ahead[1] - 1, through) if len(ahead) > 1 else through
        commits = reader.commits_in(ahead, leaf, start - 1 if number else 0, last)
        if any(commit.is_of(leaf) for commit in commits):
            yield _Found(start)
        needed = [commit for commit in commits if commit.note.newest_ms >= span.first_ms]
        for place, run in enumerate(_runs(needed, run_bytes, limit_bytes)):
            yield from task(number * _RUNS_APART + place, run)

    run_bytes, limit_bytes = engine.task_bytes // _RUNS_PER_TASK, engine.sizing.limit_bytes
    return engine.each(starts, read, parts)


def commit_work_bytes(commit: Commit) -> int:
    """The memory needed to work on its rows."""
    with decoding(f"commit {commit.number} of the archive"):
        size = len(next(read_sections(commit.section)))
    return commit.row_count * work_for_width(size / max(commit.row_count, 1))


def _runs(commits: list[Commit], run_bytes: int, limit_bytes: int) -> Iterator[list[Commit]]:
    """The commits in order, in runs of about so much work. There is at least one run."""
    run: list[Commit] = []
    size = 0
    for commit in commits:
        own = commit_work_bytes(commit)
        refuse_unless_held(own, limit_bytes, f"commit {commit.number} of the archive is read whole")
        if run and size + own > run_bytes:
            yield run
            run, size = [], 0
        run.append(commit)
        size += own
    yield run
