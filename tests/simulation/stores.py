"""The real stores, behind a wrapper that times out, stalls, crashes and goes back in time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain

from skewless.errors import StoreUnavailable
from skewless.online.stores.interface import Entry, Store
from tests.simulation.machine import CRASHES, FULL_DISK, GOING_BACK, NO_SPACE, TIME_OUT, Machine

STALL_S = 20.0


class StoreHistory:
    """What each write replaced, so that the store can lose its latest writes, or all of them.

    RocksDB does that in a power cut, as its writes are not synced. Redis does whenever it restarts.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._replaced: list[list[Entry]] = []
        self.is_to_go_back = False

    @contextmanager
    def changing(self, store: Store, keys: list[bytes]) -> Iterator[None]:
        replaced = [(key, value or b"") for key, value in zip(keys, store.get(keys), strict=True)]
        yield
        self._replaced.append(replaced)

    def go_back_if_due(self, store: Store) -> None:
        if self.is_to_go_back and store.role != "replica":
            self.is_to_go_back = False
            rng, count = self._machine.rng, len(self._replaced)
            kept = rng.choice([0, rng.randint(0, count), max(count - rng.randint(1, 3), 0)])
            store.write(dict(chain.from_iterable(reversed(self._replaced[kept:]))).items(), {})
            del self._replaced[kept:]
            self._machine.count(f"{store.kind} {'loses its last writes' if kept else 'is emptied'}")


class FaultyStore:
    """After each call, `meanwhile` gives another thread or process a chance to do something."""

    def __init__(
        self, store: Store, machine: Machine, history: StoreHistory, meanwhile: Callable[[float], None]
    ) -> None:
        self._store, self._machine, self._history, self._meanwhile = store, machine, history, meanwhile
        history.go_back_if_due(store)

    def __getattr__(self, name: str):
        return getattr(self._store, name)

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        with self._calling("read", ()):
            return self._store.get(keys)

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        entries = list(entries)
        with self._changing("write", lambda: [key for key, _ in entries]):
            self._store.write(entries, expected)

    def remove_prefix(self, prefix: bytes, expected: Mapping[bytes, bytes | None]) -> None:
        with self._changing("removal", lambda: list(chain.from_iterable(self._store.scan(prefix)))):
            self._store.remove_prefix(prefix, expected)

    @contextmanager
    def _changing(self, call: str, keys: Callable[[], list[bytes]]) -> Iterator[None]:
        faults = CRASHES if self._store.role == "shared" else (*CRASHES, FULL_DISK)
        with self._calling(call, faults), self._history.changing(self._store, keys()):
            yield

    @contextmanager
    def _calling(self, call: str, faults: tuple[str, ...]) -> Iterator[None]:
        machine, store = self._machine, self._store
        restarts = [GOING_BACK] if store.role == "shared" else []
        weight = 1 if call == "read" else 3  # The disk has many more places than the store.
        with machine.boundary(f"{store.kind} {call}", [*faults, TIME_OUT, *restarts], weight) as fault:
            self._history.is_to_go_back |= fault == GOING_BACK
            self._history.go_back_if_due(store)
            if fault == FULL_DISK:
                raise StoreUnavailable(f"the store failed: {NO_SPACE}")
            how = machine.rng.choice(["call lost", "reply lost", "reply late"]) if fault == TIME_OUT else None
            if how != "call lost":
                yield
            if how is not None:
                machine.count(f"store {how}")
                machine.now_s += STALL_S
            if how in ("call lost", "reply lost"):
                raise StoreUnavailable("the store timed out")
        self._meanwhile(0.03 * weight)
        machine.stop_if_dead()
