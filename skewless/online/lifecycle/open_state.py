"""One process's hold on a state that others may share: its folder, archive and store, kept level."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from skewless.feature_defs.plan import Plan
from skewless.files import FileLock
from skewless.online.commit_log import Archive, FreedHistory
from skewless.online.ingest import Applier, Committer, HistoryParts, LoadResult, StateCatalog
from skewless.online.ingest.maintenance import Maintenance
from skewless.online.lifecycle.admission import refuse_redefined_sources
from skewless.online.lifecycle.store_binding import end_keepalive, open_store, send_keepalive
from skewless.online.state import Background, ForgottenFile, Releases, StateClock, StateFolder
from skewless.online.stores import StoreView, store_address
from skewless.pipelines.aggregation.state import state_fingerprint
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.specs import Source

_FOLLOW_EVERY_S = 0.02
_TEND_EVERY_S = 0.2
_CHECK_EXPIRY_EVERY_S = 60.0
_CHECK_CLOCK_EVERY_S = 0.5
_BEAT_EVERY_S = 0.5
_SERVING_S = 1.0
_MAX_PAUSE_S = 0.05


class OpenState:
    """Opening it brings the store level with the archive, and builds any state that the plan adds.

    To `serve`, the plan must have all of its history, which it may still lack to `load` that. To `change` the
    state, the plan may also redefine a source, and is not put in charge.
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
        self._paused = threading.local()
        with ExitStack() as opened:
            self.folder = opened.enter_context(closing(StateFolder(state)))
            self.store = opened.enter_context(closing(open_store(self.folder, store)))
            if store is not None:
                opened.callback(end_keepalive, self.store, self.folder)
            self.archive = opened.enter_context(closing(Archive(self.folder, sync=not simulated)))
            self.clock = StateClock(clock, self.archive.lock.path, replaying=simulated)
            self.clock.check()
            self.view = StoreView(self.store, [state_fingerprint(group) for group in plan.groups.values()])
            catalog = StateCatalog(self.folder)
            self.applier = Applier(self.store, self.archive, catalog, self.view, self.clock, self._pause)
            self.maintenance = opened.enter_context(closing(Maintenance(self.folder, self.applier)))
            self.background = opened.enter_context(closing(Background()))
            self.folder.save_plan(plan)
            self.forgotten = ForgottenFile(self.folder.path)
            self.writer = Committer(plan, self.applier, self.clock, self.forgotten)
            with self.applier.level(math.inf) as snapshot:
                if purpose != "change":
                    refuse_redefined_sources(self.folder, plan, snapshot.ledger)
            if purpose == "serve":
                self.require_history(plan)
            if purpose != "change" and plan.fingerprint not in Releases.read(self.folder.path).next:
                self.folder.note_opened(plan, self.store.kind)
            self.folder.use(plan)
            if store is not None:
                send_keepalive(self.store, self.folder)
            beat = self.applier.beat if store is None else partial(send_keepalive, self.store, self.folder)
            self.background.repeat("showing a sign of life", beat, _BEAT_EVERY_S)
            self.folder.forget_dead_processes()
            self.background.repeat("following the archive", self.applier.follow, _FOLLOW_EVERY_S)
            self.maintenance.prepare(plan.fingerprint)
            if purpose == "serve":  # Again, since a `gc` may have run until the states were built.
                self.require_history(plan)
            self.background.repeat("building states", self.maintenance.attend, _TEND_EVERY_S)
            self.background.repeat("expiring keys", self.maintenance.expire_if_due, _CHECK_EXPIRY_EVERY_S)
            self.background.repeat("checking the clock", self.clock.check, _CHECK_CLOCK_EVERY_S)
            self._opened = opened.pop_all()

    @contextmanager
    def also_under(self, plan: Plan) -> Iterator[Callable[[HistoryParts], LoadResult]]:
        """Within the block the store has that plan's states too. Gives what materializes under it."""
        with closing(StateFolder(self.folder.path)) as presence:
            presence.use(plan)
            self.maintenance.prepare(plan.fingerprint)
            yield Committer(plan, self.applier, self.clock, self.forgotten).materialize

    def require_history(self, plan: Plan) -> None:
        """Raises `StateError` if the plan needs rows that `gc` has freed and no load has brought back."""
        freed = FreedHistory(self.folder)
        freed.require(plan, self.archive, self.applier.look().head.commit, self._earliest_request_ms())

    def note_loaded(self, leaves: Collection[Source], loaded: LoadResult, waived: Plan | None = None) -> None:
        """Records that the sources' files are loaded, and that the plan `waived` may lack what they do."""
        if not FreedHistory(self.folder).sources:
            return
        with (
            closing(FileLock(self.folder.path / layout.UPKEEP_LOCK)) as maintenance,
            maintenance.held(math.inf),
        ):
            freed = FreedHistory(self.folder)
            freed.note_loaded(leaves, self.archive, self.applier.look().head.commit, loaded.erased_ms)
            if waived is not None:
                freed.waive(waived, self._earliest_request_ms())
            freed.save()

    def close(self) -> None:
        self._opened.close()

    def _earliest_request_ms(self) -> int:
        return max(self.clock.request_ms(), self.applier.snapshot.head.horizon_ms)

    def _pause(self) -> None:
        """While this process serves requests, long work rests as long as it works, to leave them the GIL."""
        now = time.monotonic()
        worked_s = now - getattr(self._paused, "until", now)
        self.background.sleep(min(worked_s, _MAX_PAUSE_S) if now - self.view.read_at < _SERVING_S else 0)
        self._paused.until = time.monotonic()
