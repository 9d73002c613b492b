"""Building the states that plans in use need, dropping those that none does, and expiring dead keys.

This is long work. One process does it at a time, beside live ingest, which it holds up only for moments.
"""

import math
import os
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from skewless.errors import OperatorError, StateError, StoreUnavailable
from skewless.files import FileLock, replace_file
from skewless.online.commit_log import in_chunks
from skewless.online.ingest.apply import Applier
from skewless.online.ingest.maintenance.erasure import Erasure
from skewless.online.ingest.merge import GroupState
from skewless.online.ingest.state_catalog import StateInputs, merge_commits
from skewless.online.state import StateFolder, read_notes_file
from skewless.online.stores import (
    BUILD_KEY,
    SLICE_KEYS,
    STATES_PREFIX,
    UNDO_PREFIX,
    Entry,
    Head,
    Manifest,
    StoreSnapshot,
    cleared_invalidations,
    prefix_of,
)
from skewless.pipelines.columns import join_bytes
from skewless.pipelines.formats.state_folder import encode_notes, layout
from skewless.pipelines.specs import TIMELESS_MS

EXPIRE_EVERY_S = 3600.0

_ROUNDS_WITHOUT_LOCK = 3
_POLL_S = 0.01
_WENT_BACK = "the store has lost data since its states were listed"


class Maintenance:
    def __init__(self, folder: StateFolder, applier: Applier) -> None:
        self._folder, self._applier = folder, applier
        self._store, self._catalog = applier.store, applier.catalog
        self._lock = FileLock(folder.path / layout.UPKEEP_LOCK)
        self._failure = folder.path / layout.UPKEEP_FAILURE

    def prepare(self, plan: str) -> None:
        """Returns once the store has the plan's states, whichever process builds them."""
        needed, erasures = self._catalog.of_plan(plan).keys(), self._erasures()

        def is_ready() -> bool:
            manifest = self._applier.look().manifest
            return needed <= manifest.states.keys() and manifest.erasures >= erasures

        self.tend(drop=True)
        self._await(is_ready, self.tend)

    def expire_if_due(self) -> None:
        """The lock file's time is that of the last expiry, so processes and restarts share one schedule."""
        if time.time() - self._lock.path.stat().st_mtime > EXPIRE_EVERY_S:
            self.expire()

    def attend(self) -> None:
        """Tends, and expires if a process that cannot write to the store has asked for that."""
        self.tend()
        if (self._folder.path / layout.EXPIRE_REQUEST).exists():
            self.expire()

    def have_done(self, request: str) -> None:
        """Returns once some process has done what the file of that name asks for, if there is one."""
        self._await(lambda: not (self._folder.path / request).exists(), self.attend)

    def tend(self, *, drop: bool = False) -> None:
        """Does nothing on a follower, or while another process is at it."""
        if self._store.role == "follower" or not self._lock.acquire():
            return
        try:
            is_asked = (asking := self._folder.path / layout.DROP_REQUEST).exists()
            head, manifest, _ = StoreSnapshot.of(self._store)
            wanted = self._catalog.wanted(manifest)
            unused = manifest.states.keys() - wanted.keys() if drop or is_asked else set()
            # A store that has gone back to before a `forget` holds erased rows, and no commit takes them out.
            if is_unerased := manifest.erasures < self._erasures():
                unused = set(manifest.states)
            missing = {n: plan for n, plan in wanted.items() if n not in manifest.states or is_unerased}
            for name, plan in missing.items():
                if isinstance(state := self._catalog.of_plan(plan)[name].state, GroupState):
                    state.require_operators()
            if unused or missing or is_unerased or manifest.partial or not head.epoch:
                self._build(wanted, missing, self._clear(manifest, unused, missing))
            if (erased := self._folder.path / layout.ERASING).exists():
                self._erase(erased)
            if is_asked:
                asking.unlink()
            self._failure.unlink(missing_ok=True)
        except OperatorError as error:
            if self._store.role == "holder":  # No other process can do this work, so none may wait for it.
                replace_file(self._failure, encode_notes({"process": os.getpid(), "cause": str(error)}))
            raise
        finally:
            self._lock.release()

    def expire(self) -> int:
        """Drops unused states and removes dead keys, and says how many of those.

        They are judged at the store's horizon. No request is earlier, whatever the clocks say.
        """
        self.tend(drop=True)
        if self._store.role == "follower" or not self._lock.acquire():
            return 0
        try:
            is_asked = (asking := self._folder.path / layout.EXPIRE_REQUEST).exists()
            if is_asked and asking.stat().st_size:  # Release 0.1.0 asked with an empty file.
                self._advance_horizon(read_notes_file(asking).get("horizon_ms", TIMELESS_MS))
            for keys in self._store.scan(UNDO_PREFIX):  # Left by a process killed just after a load.
                with self._applier.level() as snapshot:
                    self._store.write(((key, b"") for key in keys), snapshot.head.expected())
            removed = sum(map(self._expire, self._store.scan(STATES_PREFIX)))
            os.utime(self._lock.path)
            if is_asked:
                self._store.purge()
                asking.unlink()
            return removed
        finally:
            self._lock.release()

    def close(self) -> None:
        self._lock.close()

    def _await(self, is_done: Callable[[], bool], work: Callable[[], None]) -> None:
        """The holder tries again and again, so a failure that still stands is soon noted anew."""
        self._failure.unlink(missing_ok=True)
        while not is_done():
            if failure := read_notes_file(self._failure):
                raise StateError(
                    f"process {failure['process']} holds the store, and cannot build its states; "
                    f"close that process and try again: {failure['cause']}"
                )
            self._store.refresh()
            work()
            time.sleep(_POLL_S)

    def _advance_horizon(self, horizon_ms: int) -> None:
        """`gc` is about to free the rows that only earlier requests could see."""
        with self._applier.level() as (head, _, _):
            if horizon_ms > head.horizon_ms:
                self._store.write([head._replace(horizon_ms=horizon_ms).entry()], head.expected())
                self._applier.look()

    def _clear(self, manifest: Manifest, unused: Collection[str], missing: Collection[str]) -> "_Build":
        # A state leaves the manifest before it falls behind, and joins it only once it is whole.
        with self._applier.level(math.inf) as snapshot:
            if snapshot.manifest != manifest:
                raise StoreUnavailable(_WENT_BACK)
            states, partial, erasures = manifest
            kept = {name: plan for name, plan in states.items() if name not in unused}
            build = _Build(self._applier)
            cleared = Manifest(kept, sorted({*partial, *unused, *missing}), max(erasures, self._erasures()))
            self._publish(snapshot, cleared, build)
        for name in (*partial, *unused):
            build.remove(name)
        return build

    def _build(self, wanted: Mapping[str, str], missing: Mapping[str, str], build: "_Build") -> None:
        states = [self._catalog.of_plan(plan)[name] for name, plan in missing.items()]
        for _ in range(_ROUNDS_WITHOUT_LOCK):
            build.extend(states, self._applier.look().head)
        with self._applier.level(math.inf) as snapshot:
            build.extend(states, snapshot.head)
            whole = Manifest({**snapshot.manifest.states, **wanted}, (), snapshot.manifest.erasures)
            self._publish(snapshot, whole, build)

    def _erase(self, erased: Path) -> None:
        head, manifest, _ = self._applier.look()
        if manifest.erasures < self._erasures():
            raise StoreUnavailable(_WENT_BACK)
        erasures = self._erasures() + 1
        erasure = Erasure(self._catalog.of_manifest(manifest), erased)
        erasure.extend(self._applier.archive.commits(0, head.commit), head.horizon_ms)
        with self._applier.level(math.inf) as snapshot:
            erasure.extend(self._applier.archive.commits(head.commit), snapshot.head.horizon_ms)
            if snapshot.manifest != manifest:
                raise StoreUnavailable(_WENT_BACK)
            renewed = manifest._replace(erasures=erasures).entry(), _with_new_epoch(snapshot.head).entry()
            self._store.write(
                [*erasure.entries(), *cleared_invalidations(), *renewed], snapshot.head.expected()
            )
        self._store.purge()  # Until then a power cut can undo the write, and only the file tells of it.
        self._folder.write_notes(layout.ERASURES, {"count": erasures})
        erased.unlink()

    def _erasures(self) -> int:
        return self._folder.read_notes(layout.ERASURES).get("count", 0)

    def _publish(self, snapshot: StoreSnapshot, manifest: Manifest, build: "_Build") -> None:
        entries = [*cleared_invalidations(), manifest.entry(), _with_new_epoch(snapshot.head).entry()]
        build.write(entries, snapshot.head.expected())

    def _expire(self, keys: list[bytes]) -> int:
        with self._applier.level() as (head, manifest, _):
            scanned = np.array(keys, object)
            prefixes = np.array(keys, f"V{len(prefix_of('00' * 8))}")
            dead: list[bytes] = []
            for fed in self._catalog.of_manifest(manifest):
                if len(own := scanned[prefixes == np.void(prefix_of(fed.state.keyspace.state))]):
                    values = join_bytes(self._store.get(own.tolist()))
                    dead += own[values.valid & fed.state.dead(values, head.horizon_ms)].tolist()
            if dead:
                self._store.write(((key, b"") for key in dead), head.expected())
        time.sleep(_POLL_S)  # Lets waiting writers have the lock.
        self._applier.pause()
        return len(dead)


def _with_new_epoch(head: Head) -> Head:
    return head._replace(epoch=1 + secrets.randbits(62))


class _Build:
    """A run of writes, each of which fails unless the store still has the one before.

    So a Redis that went back to a snapshot midway cannot leave a hole in a state.
    """

    def __init__(self, applier: Applier) -> None:
        self._applier = applier
        self._last_write: dict[bytes, bytes | None] = {}
        self._commit = 0

    def extend(self, states: list[StateInputs], head: Head) -> None:
        for commits in in_chunks(self._applier.archive.commits(self._commit, head.commit) if states else ()):
            entries = merge_commits(states, self._applier.store, commits, head.horizon_ms)
            while written := list(islice(entries, SLICE_KEYS)):
                self.write(written, {})
                self._applier.pause()
            self._commit = commits[-1].number

    def remove(self, state: str) -> None:
        """A removal leaves no mark, so a snapshot could undo it unnoticed. It is checked after the next."""
        store, prefix = self._applier.store, prefix_of(state)
        store.remove_prefix(prefix, self._last_write)
        self.write([], {})
        if any(store.scan(prefix)):
            raise StoreUnavailable("the store has gone back to keys that were removed")

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        mark = secrets.token_bytes(8)
        self._applier.store.write([*entries, (BUILD_KEY, mark)], {**self._last_write, **expected})
        self._last_write = {BUILD_KEY: mark}
