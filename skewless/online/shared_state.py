"""One process's hold on a state that others may share: its folder, archive and store, kept level."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from skewless.feature_defs.plan import Plan
from skewless.online.admission import admit
from skewless.online.archive import Archive
from skewless.online.background import Background
from skewless.online.forgotten import without_forgotten
from skewless.online.state_folder import StateFolder
from skewless.online.stores import open_store, store_address
from skewless.online.view import StoreView
from skewless.online.writing.applier import Applier
from skewless.online.writing.catalog import Catalog
from skewless.online.writing.upkeep import Upkeep
from skewless.online.writing.writer import Batches, Writer
from skewless.pipelines.stored import state_fingerprint

_FOLLOW_EVERY_S = 0.02
_TEND_EVERY_S = 0.2
_CHECK_EXPIRY_EVERY_S = 60.0
_SERVING_S = 1.0
_MAX_PAUSE_S = 0.05


class SharedState:
    """Opening it brings the store level with the archive, and builds any state that the plan adds.

    What changes a state opens it `on_trial`: the plan may then redefine a source, and is not put in charge.
    """

    def __init__(
        self,
        plan: Plan,
        state: Path,
        clock: Callable[[], int],
        store: str | None,
        *,
        sync: bool,
        on_trial: bool = False,
    ) -> None:
        address = store_address(store)
        self._clock, self._paused = clock, threading.local()
        with ExitStack() as opened:
            self.folder = opened.enter_context(closing(StateFolder(state)))
            self.store = opened.enter_context(closing(open_store(self.folder, address)))
            self.archive = opened.enter_context(closing(Archive(self.folder, sync=sync)))
            self.view = StoreView(self.store, [state_fingerprint(group) for group in plan.groups.values()])
            self.applier = Applier(self.store, self.archive, Catalog(self.folder), self.view, self._pause)
            self.upkeep = opened.enter_context(closing(Upkeep(self.folder, self.applier)))
            self.background = opened.enter_context(closing(Background()))
            self.folder.save_plan(plan)
            self.writer = Writer(plan, self.applier, clock)
            with self.applier.level(math.inf) as standing:
                if not on_trial:
                    admit(self.folder, plan, standing, self.store.kind)
            self.folder.use(plan)
            self.folder.forget_dead_processes()
            self.background.repeat("following the archive", self.applier.follow, _FOLLOW_EVERY_S)
            self.upkeep.prepare(plan.fingerprint)
            self.background.repeat("building states", self.upkeep.attend, _TEND_EVERY_S)
            self.background.repeat("expiring keys", self.upkeep.expire_if_due, _CHECK_EXPIRY_EVERY_S)
            self._opened = opened.pop_all()

    def materialize(self, batches: Batches) -> dict[str, int]:
        return self._load(self.writer, batches)

    @contextmanager
    def also_under(self, plan: Plan) -> Iterator[Callable[[Batches], dict[str, int]]]:
        """Within the block the store has that plan's states too. Gives what materializes under it."""
        with closing(StateFolder(self.folder.path)) as presence:
            presence.use(plan)
            self.upkeep.prepare(plan.fingerprint)
            yield partial(self._load, Writer(plan, self.applier, self._clock))

    def close(self) -> None:
        self._opened.close()

    def _load(self, writer: Writer, batches: Batches) -> dict[str, int]:
        return writer.materialize(batches, partial(without_forgotten, self.folder))

    def _pause(self) -> None:
        """While this process serves requests, long work rests as long as it works, to leave them the GIL."""
        now = time.monotonic()
        worked_s = now - getattr(self._paused, "until", now)
        self.background.sleep(min(worked_s, _MAX_PAUSE_S) if now - self.view.read_at < _SERVING_S else 0)
        self._paused.until = time.monotonic()
