"""A state that this process has open, and that other processes may have open too."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skewless.feature_defs.plan import Plan
from skewless.online.commit_log import Archive, FreedHistory, Segments
from skewless.online.ingest import (
    Applier,
    ArchivePoller,
    Batches,
    BulkLoader,
    Committer,
    HistoryParts,
    LoadResult,
    OffsetAdvances,
    StateCatalog,
)
from skewless.online.ingest.corrections import FileListing
from skewless.online.ingest.maintenance import Maintenance
from skewless.online.lifecycle.admission import refuse_redefined_sources
from skewless.online.lifecycle.store_binding import end_keepalive, open_store, send_keepalive
from skewless.online.state import SKEW_MS, Background, ForgottenFile, Releases, StateClock, StateFolder
from skewless.online.stores import SourceFreshness, StoreView, store_address
from skewless.pipelines.aggregation.state import state_fingerprint
from skewless.pipelines.formats.archive import Commit, Partition
from skewless.pipelines.specs import TIMELESS_MS, Source

_POLL_EVERY_S = 0.02
_MAINTAIN_EVERY_S = 0.2
_CHECK_EXPIRY_EVERY_S = 60.0
_CHECK_CLOCK_EVERY_S = 0.5
_HEARTBEAT_EVERY_S = 0.5
_SERVING_S = 1.0  # A process counts as serving for this long after a request.
_MAX_PAUSE_S = 0.05
_REPORTED_ROLES = {"primary": "holder", "replica": "follower", "shared": "shared"}  # Users' tools read these.


class StoreStatus(NamedTuple):
    """The store at one moment: its last commit, its horizon, its complete states and its sources."""

    commit: int
    horizon_ms: int
    states: Collection[str]
    sources: Mapping[str, SourceFreshness]


class OpenState:
    """Opens a state under a plan: catches the store up with the archive, and builds the plan's keyed states.

    Background threads keep the store caught up until `close`. Threads may share one. Requests read through
    `view`, and take their time from `clock`.

    `store` is a Redis URL, or None for the embedded store. On a `simulated` clock, commits are synced only at
    the end. `purpose` decides what is asked of the plan:

    - To `serve`, it must match the rows that were ingested, and the archive must have all that it needs.
    - To `load`, it may need rows that `gc` has freed, since the load may bring them back.
    - To `change` the state, it may also redefine a source. It does not become the plan that was last opened.
    """

    def __init__(
        self,
        plan: Plan,
        state: Path,
        clock: Callable[[], int],
        store: str | None,
        *,
        simulated: bool = False,
        purpose: Literal["serve", "load", "change"] = "serve",
    ) -> None:
        if store is not None:
            store_address(store)  # A wrong URL is refused before any folder is made.
        self._plan, self._own_clock, self._paused = plan, clock, threading.local()
        with ExitStack() as opened:
            self.folder = opened.enter_context(closing(StateFolder(state)))
            self._store = opened.enter_context(closing(open_store(self.folder, store)))
            if store is not None:
                opened.callback(end_keepalive, self._store, self.folder)
            self._archive = opened.enter_context(closing(Archive(self.folder, sync=not simulated)))
            self.clock = StateClock(clock, self._archive.lock.path, replaying=simulated)
            self.clock.check()
            self.view = StoreView(self._store, [state_fingerprint(group) for group in plan.groups.values()])
            catalog = StateCatalog(self.folder)
            self._applier = Applier(self._store, self._archive, catalog, self.view, self.clock, self._pause)
            self._poller = ArchivePoller(self._applier)
            self._maintenance = opened.enter_context(closing(Maintenance(self.folder, self._applier)))
            self._background = opened.enter_context(closing(Background()))
            self.folder.save_plan(plan)
            self.forgotten = ForgottenFile(self.folder)
            self._committer = Committer(plan.fingerprint, self._applier, self.clock, self.forgotten)
            self._admit(purpose)
            self._start(purpose)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    # Writing rows.

    def ingest(self, batches: Batches, offsets: OffsetAdvances) -> dict[str, int]:
        """Commits the batches and a stream's offsets together. Returns the rows applied, by source."""
        return self._committer.ingest(batches, offsets)

    def materialize(
        self,
        history: HistoryParts,
        listings: Mapping[str, FileListing],
        *,
        plan: Plan | None = None,
        accept_missing: bool = False,
    ) -> LoadResult:
        """Bulk loads the history, all at once, and corrects the sources that have `listings` of their files.

        `plan` is by default the one that opened the state; for another, see `keeping_states_of`. With
        `accept_missing`, the plan may from now on be served without the freed rows that the history lacks.
        """
        plan = plan or self._plan
        loaded = BulkLoader(plan, self.folder, self._applier, self.clock, self.forgotten).materialize(
            history, listings
        )
        self._note_loaded([plan.sources[name] for name in listings], loaded, plan if accept_missing else None)
        return loaded

    @contextmanager
    def holding_up_commits(self, wait_s: float) -> Iterator[None]:
        """Keeps all processes from committing within the block, if that can be had in `wait_s`."""
        is_held = self._archive.lock.acquire(wait_s)
        try:
            yield
        finally:
            if is_held:
                self._archive.lock.release()

    # Reading what has been written.

    def status(self) -> StoreStatus:
        head, manifest, progress = self._applier.refresh()
        return StoreStatus(head.commit, head.horizon_ms, manifest.states.keys(), progress.sources)

    def offsets(self) -> dict[Partition, int]:
        """The stream offsets as of the last commit of any process."""
        with self._applier.caught_up() as snapshot:
            return dict(snapshot.progress.offsets)

    def standing_commits(self) -> Iterator[Commit]:
        """Every commit that the store holds now, in order, without the rows that were retracted."""
        last = self.status().commit
        return self._archive.retractions(0, last).standing_commits(self._archive.commits(0, last))

    def stats(self) -> dict[str, Any]:
        """The part of `Online.stats` that describes the store, as last seen. It never waits."""
        head, _, progress = self._applier.snapshot
        now_ms = self._own_clock()
        return {
            "commits": max(head.commit, self._archive.last_commit),
            "store": {
                "kind": self._store.kind,
                "role": _REPORTED_ROLES[self._store.role],
                "commit": head.commit,
                "staleness_ms": self._poller.staleness_ms,
            },
            "sources": {
                name: {
                    "committed_ms": _if_credible(seen.committed_ms, now_ms),
                    "newest_event_ms": _if_credible(seen.newest_ms, now_ms),
                }
                for name, seen in progress.sources.items()
                if name in self._plan.sources
            },
        }

    # Keyed states and their keys.

    def state_names(self, plan: str) -> Collection[str]:
        """The names of the keyed states that the plan of that fingerprint needs."""
        return self._applier.catalog.of_plan(plan).keys()

    @contextmanager
    def keeping_states_of(self, plan: Plan) -> Iterator[None]:
        """Builds another plan's keyed states, and keeps them up to date within the block."""
        with closing(StateFolder(self.folder.path)) as second_opening:
            second_opening.use(plan)
            self._maintenance.build_states(plan.fingerprint)
            yield

    def drop_unused_states(self) -> None:
        """Removes the keyed states that no open plan needs, nor any plan that is kept for a rollback."""
        self._maintenance.drop_unused_states()

    def expire(self) -> int:
        """Removes the dead keys if this process can do so now, and returns how many. It also runs hourly."""
        return self._maintenance.expire()

    def expire_and_purge(self, horizon_ms: int | None = None) -> None:
        """Has some process move the horizon up to `horizon_ms`, and take the dead keys off the disk."""
        self._maintenance.expire_and_purge(horizon_ms)

    # Changing history.

    @contextmanager
    def rewriting_archive(self, *, dry_run: bool = False) -> Iterator[Segments]:
        """Gives all that is committed so far, to rewrite. No process builds a state within the block."""
        with self._maintenance.paused():
            with self._applier.caught_up(math.inf):
                starts = self._archive.segment_starts() if dry_run else self._archive.seal()
            segments = Segments(self.folder.path, starts, dry_run=dry_run)
            if not dry_run:
                segments.remove_leftovers()
            yield segments

    def schedule_erasure(self, erased: Iterable[Commit]) -> None:
        """Notes rows that must leave the store. Call it before they are dropped from the archive."""
        self._maintenance.schedule_erasure(erased)

    def finish_erasure(self) -> None:
        """Returns once the store is rid of the rows given to `schedule_erasure`, here or in a killed job."""
        self._maintenance.finish_erasure()

    def require_history(self, plan: Plan) -> None:
        """Raises `StateError` if the plan needs rows that `gc` has freed and no load has brought back."""
        freed = FreedHistory(self.folder)
        freed.require(plan, self._archive, self.status().commit, self._earliest_request_ms())

    def _note_loaded(self, sources: Collection[Source], loaded: LoadResult, waived: Plan | None) -> None:
        """Records which freed rows a load has brought back, and that the plan `waived` may lack the rest."""
        if not FreedHistory(self.folder).sources:
            return
        with self._maintenance.paused():
            freed = FreedHistory(self.folder)
            freed.note_loaded(sources, self._archive, self.status().commit, loaded.erased_ms)
            if waived is not None:
                freed.waive(waived, self._earliest_request_ms())
            freed.save()

    def _admit(self, purpose: str) -> None:
        """Catches the store up, checks that the plan fits the state, and marks the plan as in use."""
        plan = self._plan
        with self._applier.caught_up(math.inf) as snapshot:
            if purpose != "change":
                refuse_redefined_sources(self.folder, plan, snapshot.progress)
        if purpose == "serve":
            self.require_history(plan)
        if purpose != "change" and plan.fingerprint not in Releases.read(self.folder.path).next:
            self.folder.note_opened(plan, self._store.kind)
        self.folder.use(plan)

    def _start(self, purpose: str) -> None:
        """Builds the plan's states, and starts the background tasks."""
        repeat, heartbeat = self._background.repeat, self._poller.send_heartbeat
        if self._store.role == "shared":
            heartbeat = partial(send_keepalive, self._store, self.folder)
            heartbeat()
        repeat("sending a heartbeat", heartbeat, _HEARTBEAT_EVERY_S)
        self.folder.remove_dead_processes()
        repeat("polling the archive", self._poller.poll, _POLL_EVERY_S)
        self._maintenance.build_states(self._plan.fingerprint)
        if purpose == "serve":  # A `gc` may have freed rows before the states were built.
            self.require_history(self._plan)
        repeat("building states", self._maintenance.run_pending, _MAINTAIN_EVERY_S)
        repeat("expiring keys", self._maintenance.expire_if_due, _CHECK_EXPIRY_EVERY_S)
        repeat("checking the clock", self.clock.check, _CHECK_CLOCK_EVERY_S)

    def _earliest_request_ms(self) -> int:
        return max(self.clock.request_ms(), self._applier.snapshot.head.horizon_ms)

    def _pause(self) -> None:
        """While this process serves requests, long work rests as long as it works, to leave them the GIL."""
        now = time.monotonic()
        worked_s = now - getattr(self._paused, "until", now)
        self._background.sleep(min(worked_s, _MAX_PAUSE_S) if now - self.view.read_at < _SERVING_S else 0)
        self._paused.until = time.monotonic()


def _if_credible(time_ms: int, now_ms: int) -> int | None:
    """The time, or None if it lies in the future or belongs to a table with no time."""
    return time_ms if TIMELESS_MS < time_ms <= now_ms + SKEW_MS else None
