"""Building the states that plans in use need, dropping those that none does, and expiring dead keys.

This is long work. One process does it at a time, beside live ingest, which it holds up only for moments.
"""

import math
import secrets
import time
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

import numpy as np

from skewless.online.file_lock import FileLock
from skewless.online.keyspace import BUILD_KEY, STATES_PREFIX, Manifest, Standing, prefix_of
from skewless.online.state_folder import StateFolder
from skewless.online.stores import Entry
from skewless.online.stores.contract import SLICE_KEYS
from skewless.online.writing.applier import Applier
from skewless.online.writing.catalog import Fed, changes_of_commits, in_chunks
from skewless.pipelines.packing import join_bytes
from skewless.pipelines.records import layout

_ROUNDS_WITHOUT_LOCK = 3
_POLL_S = 0.01


class Upkeep:
    def __init__(self, folder: StateFolder, applier: Applier) -> None:
        self._folder, self._applier = folder, applier
        self._store, self._catalog = applier.store, applier.catalog
        self._lock = FileLock(folder.path / layout.UPKEEP_LOCK)

    def prepare(self, plan: str) -> None:
        """Returns once the store has the plan's states, whichever process builds them."""
        needed = self._catalog.of_plan(plan).keys()
        self.tend(drop=True)
        while not needed <= self._applier.look().manifest.states.keys():
            time.sleep(_POLL_S)
            self.tend()

    def tend(self, *, drop: bool = False) -> None:
        """Does nothing on a follower, or while another process is at it."""
        if self._store.role == "follower" or not self._lock.acquire():
            return
        try:
            wanted = {
                name: plan for plan in self._folder.plans_in_use() for name in self._catalog.of_plan(plan)
            }
            head, manifest, _ = Standing.of(self._store)
            unused = manifest.states.keys() - wanted.keys() if drop else set()
            missing = {name: plan for name, plan in wanted.items() if name not in manifest.states}
            if unused or missing or manifest.partial or not head.epoch:
                self._build(missing, self._clear(unused, missing))
        finally:
            self._lock.release()

    def expire(self) -> int:
        """Removes dead keys, and says how many.

        They are judged at the time of the last commit. No request is earlier, whatever the clocks say.
        """
        if self._store.role == "follower" or not self._lock.acquire():
            return 0
        try:
            return sum(map(self._expire, self._store.scan(STATES_PREFIX)))
        finally:
            self._lock.release()

    def close(self) -> None:
        self._lock.close()

    def _clear(self, unused: Collection[str], missing: Collection[str]) -> "_Build":
        # A state leaves the manifest before it falls behind, and joins it only once it is whole.
        with self._applier.level(math.inf) as standing:
            states, partial = standing.manifest
            kept = {name: plan for name, plan in states.items() if name not in unused}
            build = _Build(self._applier)
            self._publish(standing, Manifest(kept, sorted({*partial, *unused, *missing})), build)
        for name in (*partial, *unused):
            self._store.remove_prefix(prefix_of(name))
        return build

    def _build(self, missing: Mapping[str, str], build: "_Build") -> None:
        states = [self._catalog.of_plan(plan)[name] for name, plan in missing.items()]
        for _ in range(_ROUNDS_WITHOUT_LOCK):
            build.extend(states, self._applier.look().head.commit)
        with self._applier.level(math.inf) as standing:
            build.extend(states, standing.head.commit)
            self._publish(standing, Manifest({**standing.manifest.states, **missing}), build)

    def _publish(self, standing: Standing, manifest: Manifest, build: "_Build") -> None:
        head = standing.head._replace(epoch=1 + secrets.randbits(62))
        build.write([manifest.entry(), head.entry()], standing.head.expected())

    def _expire(self, keys: list[bytes]) -> int:
        with self._applier.level() as (head, manifest, _):
            scanned = np.array(keys, object)
            prefixes = np.array(keys, f"V{len(prefix_of('00' * 8))}")
            dead: list[bytes] = []
            for fed in self._catalog.of_manifest(manifest):
                if len(own := scanned[prefixes == np.void(prefix_of(fed.state.keyspace.state))]):
                    values = join_bytes(self._store.get(own.tolist()))
                    dead += own[values.valid & fed.state.dead(values, head.time_ms)].tolist()
            if dead:
                self._store.write(((key, b"") for key in dead), head.expected())
        time.sleep(_POLL_S)  # Lets waiting writers have the lock.
        self._applier.pause()
        return len(dead)


class _Build:
    """A run of writes, each of which fails unless the store still has the one before.

    So a Redis that went back to a snapshot midway cannot leave a hole in a state.
    """

    def __init__(self, applier: Applier) -> None:
        self._applier = applier
        self._last_write: dict[bytes, bytes | None] = {}
        self._commit = 0

    def extend(self, states: list[Fed], through: int) -> None:
        for commits in in_chunks(self._applier.archive.commits(self._commit, through) if states else ()):
            entries = changes_of_commits(states, self._applier.store, commits)
            while written := list(islice(entries, SLICE_KEYS)):
                self.write(written, {})
                self._applier.pause()
            self._commit = commits[-1].number

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        mark = secrets.token_bytes(8)
        self._applier.store.write([*entries, (BUILD_KEY, mark)], {**self._last_write, **expected})
        self._last_write = {BUILD_KEY: mark}
