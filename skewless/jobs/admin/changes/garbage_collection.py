"""`gc`: frees the plans, stored state, logs and archived rows that are past their retention."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from skewless.feature_defs.plan import Plan
from skewless.jobs.admin.changes.retention import Horizon, Retention
from skewless.jobs.admin.live_state import lock_live_state
from skewless.online.commit_log import FreedHistory
from skewless.online.lifecycle import LockedState, OpenState, StoreStatus
from skewless.online.stage_logs import LogFileIndex, log_files
from skewless.online.state import SKEW_MS, read_claims
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.formats.archive import LOAD_MARKS_PREFIX
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.joins import closing_delay_ms
from skewless.pipelines.specs import DAY_MS, TIMELESS_MS, Scene

_MOST_IDLE_MS = 180 * DAY_MS
_UNFLUSHED_S = 60.0  # A win may reach the disk before its request, which another process logs.


@dataclass
class Freed:
    """What `gc` freed. `archive_rows` is by source."""

    plans: list[str] = field(default_factory=list)
    states: int = 0
    log_files: int = 0
    log_bytes: int = 0
    archive_rows: dict[str, int] = field(default_factory=dict)
    archive_bytes: int = 0
    warnings: list[str] = field(default_factory=list)


def collect_garbage(
    state: Path,
    *,
    now_ms: int | None,
    retain_ms: int,
    keep: int,
    store: str | None = None,
    dry_run: bool = False,
) -> Freed:
    """Frees all but the logs of the last `retain_ms`, `keep` earlier lineups, and the rows that those need.

    The retention is counted back from `now_ms`, by default the present. Nothing is removed until nothing
    refers to it, so a kill at any point leaves a state that works.
    """
    with lock_live_state(state, store) as locked, locked.open() as opened:
        releases = locked.releases
        trimmed = releases._replace(earlier=releases.earlier[:keep])
        kept = {*trimmed.kept, *locked.lineup, *locked.folder.plans_in_use()}
        freed = Freed(plans=sorted(releases.kept - kept))
        status = opened.status()
        now_ms = _present_ms(opened.clock.commit_ms(), status, freed) if now_ms is None else now_ms
        # A state that is played on a simulated clock has got only as far as its last commit.
        committed_ms = max((source.committed_ms for source in status.sources.values()), default=TIMELESS_MS)
        reached_ms = max(min(committed_ms, opened.clock.shared_ms()) - SKEW_MS, status.horizon_ms)
        earliest_ms = min(now_ms - retain_ms, reached_ms)
        needed = {name for plan in kept for name in opened.state_names(plan)}
        freed.states = len(set(status.states) - needed)
        if not dry_run:
            if trimmed != releases:
                locked.save_releases(trimmed)
            opened.expire_and_purge(horizon_ms=earliest_ms)
        files = _free_logs(locked, kept, now_ms, retain_ms, freed, dry_run)
        horizon = _horizon(files, earliest_ms, status.commit)
        plans = {*kept, *(plan for file in files for plan, _ in file.served)}
        _free_archive(opened, [locked.folder.plan(plan) for plan in plans], horizon, freed, dry_run)
    return replace(freed, warnings=list(dict.fromkeys(freed.warnings)))


def _present_ms(now_ms: int, status: StoreStatus, freed: Freed) -> int:
    """The time to count back from: the clock's, unless the newest event is so old that the clock is in doubt.

    A machine and its own disk can be wrong together, so comparing those two clocks is not enough.
    """
    newest_ms = max((source.newest_ms for source in status.sources.values()), default=TIMELESS_MS)
    if newest_ms == TIMELESS_MS or now_ms - newest_ms < _MOST_IDLE_MS:
        return now_ms
    freed.warnings.append(
        f"the newest event is {(now_ms - newest_ms) // DAY_MS:,} days older than this machine's clock, so "
        "the retention is counted back from that event; if the clock is right, give its time as --now"
    )
    return newest_ms


def _horizon(files: list[LogFileIndex], time_ms: int, commit: int) -> Horizon:
    """The earliest time and pin to keep rows for. Every request in a file that stays must still verify."""
    return Horizon(
        min([time_ms, *(int(file.time_ms.min(initial=time_ms)) for file in files)]),
        min([commit, *(int(file.pins[file.pins != DEGRADED_PIN].min(initial=commit)) for file in files)]),
    )


def _free_logs(
    locked: LockedState, kept: set[str], now_ms: int, retain_ms: int, freed: Freed, dry_run: bool
) -> list[LogFileIndex]:
    """Removes each file whose calls are all past the retention and closed for labels. Returns the others."""
    files = [LogFileIndex(path) for path in log_files(locked.path)]
    claimed, recent = read_claims(locked.folder), [NO_INTS]
    for file in files:
        names = {scene for _, scene in file.served}
        plans = map(locked.folder.plan, {*kept, *(plan for plan, _ in file.served)})
        spans_ms = [_join_span_ms(plan.scenes[name]) for plan in plans for name in names & {*plan.scenes}]
        from_ms = now_ms - max([retain_ms, *spans_ms])
        for path, claim in claimed.items():
            if claim.scene in names and claim.from_ms < from_ms:
                from_ms = claim.from_ms
                freed.warnings.append(
                    f"older logs of scene {claim.scene!r} are kept for a stream job that has yet to finish "
                    f"with them; if it will not run again, remove {path}"
                )
        recent.append(file.requested[file.time_ms >= from_ms])
    calls, left = np.concatenate(recent), []
    for file in files:
        is_fresh = not len(file.requested) and time.time() - file.modified_s < _UNFLUSHED_S
        if is_fresh or np.isin(file.calls, calls).any():
            left.append(file)
        elif dry_run or file.remove_unless_grown():
            freed.log_files += 1
            freed.log_bytes += file.size
        else:
            left.append(LogFileIndex(file.path))
    return left


def _join_span_ms(scene: Scene) -> int:
    """How long after a request its sample may still be open."""
    if scene.impressions is None:
        return 0
    return scene.impressions.within_ms + closing_delay_ms(scene.labels)


def _free_archive(
    opened: OpenState, plans: list[Plan], horizon: Horizon, freed: Freed, dry_run: bool
) -> None:
    with opened.rewriting_archive(dry_run=dry_run) as segments:
        retention = Retention(plans, horizon, segments)
        if not dry_run:  # First, so that no kill leaves the archive short without a record of it.
            retention.note_in(history := FreedHistory(opened.folder))
            history.save()
        counts = segments.drop_rows(retention.expired)
    freed.archive_rows = {
        name: count for name, count in counts.items() if not name.startswith(LOAD_MARKS_PREFIX)
    }
    freed.archive_bytes = segments.freed_bytes
