"""Works out how commits move the store's horizon, each source's freshness and the streams' offsets.

An event that is stamped in the future moves neither the horizon nor the freshness.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from skewless.online.state import SKEW_MS
from skewless.online.stores import Head, SourceFreshness, SourceProgress, StoreSnapshot
from skewless.pipelines.formats.archive import (
    LOAD_MARKS_PREFIX,
    Commit,
    CommitMetadata,
    PendingCommit,
    decode_runs,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import TIMELESS_MS


class CommitProgress(NamedTuple):
    """A commit without its rows. `note.newest_ms` ignores the events that are stamped after the commit."""

    source: str
    time_ms: int
    note: CommitMetadata

    @staticmethod
    def of_part(part: PendingCommit, time_ms: int) -> "CommitProgress":
        progress = CommitProgress(part.leaf.name, time_ms, part.note)
        return progress._without_future(lambda: part.rows.time_ms)

    @staticmethod
    def of_commit(commit: Commit, now_ms: int) -> "CommitProgress":
        """Describes an archived commit. One that a wrong clock dated in the future counts as made now."""
        progress = CommitProgress(commit.source, min(commit.time_ms, now_ms), commit.note)
        return progress._without_future(lambda: decode_runs([commit])[0].rows.time_ms)

    def _without_future(self, read_times: Callable[[], Ints]) -> "CommitProgress":
        if not _is_future(self.source, self.note.newest_ms, self.time_ms):
            return self
        times = read_times()
        newest_ms = int(times[times <= self.time_ms + SKEW_MS].max(initial=TIMELESS_MS))
        return self._replace(note=self.note._replace(newest_ms=newest_ms))


def horizon_after(horizon_ms: int, commits: Iterable[CommitProgress]) -> int:
    """The horizon after the commits. A time is past only if both a clock and an event have reached it."""
    real = (commit for commit in commits if not commit.source.startswith(LOAD_MARKS_PREFIX))
    return max([horizon_ms, *(min(commit.time_ms, commit.note.newest_ms) - SKEW_MS for commit in real)])


def snapshot_after(
    before: StoreSnapshot, commits: Sequence[CommitProgress], last: int, horizon_ms: int, now_ms: int
) -> StoreSnapshot:
    """The snapshot that the store has once it has applied the commits, the last of which is number `last`."""
    sources, offsets = dict(before.progress.sources), dict(before.progress.offsets)
    for source, time_ms, note in commits:
        if note.plan:
            known_ms = sources[source].newest_ms if source in sources else TIMELESS_MS
            known_ms = TIMELESS_MS if _is_future(source, known_ms, now_ms) else known_ms
            sources[source] = SourceFreshness(note.plan, time_ms, max(note.newest_ms, known_ms))
        offsets.update(((topic, partition), offset) for topic, partition, offset in note.offsets)
    return StoreSnapshot(
        Head(last, horizon_ms, before.head.epoch), before.manifest, SourceProgress(sources, offsets)
    )


def _is_future(source: str, event_ms: int, now_ms: int) -> bool:
    """Whether an event is stamped in the future. Load marks are exempt: dedupe needs their true times."""
    return event_ms > now_ms + SKEW_MS and not source.startswith(LOAD_MARKS_PREFIX)
