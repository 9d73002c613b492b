"""Puts the product on a simulated machine. Its own code is unchanged: what it calls is replaced."""

import atexit
import errno
import os
import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

from pytest import MonkeyPatch

from skewless.online import admission, log_files, reads, shared_state, state_folder
from skewless.online.background import Background
from skewless.online.file_lock import FileLock
from skewless.online.stage_log import StageLog
from skewless.online.writing import applier, catalog, upkeep, writer
from tests.simulation.machine import CRASHES, FULL_DISK, NO_SPACE, Machine
from tests.simulation.stores import FaultyStore, StoreHistory


def install(patch: MonkeyPatch, machine: Machine, meanwhile: Callable[[float], None]) -> None:
    _replace_time_and_chance(patch, machine)
    _replace_threads(patch, machine)
    _replace_stores(patch, machine, meanwhile)
    _shrink_limits(patch, machine)
    _reuse_compiled_plans(patch)
    _SystemCalls(machine).install(patch)


def _replace_time_and_chance(patch: MonkeyPatch, machine: Machine) -> None:
    rng = machine.rng
    stand_ins = {
        time: SimpleNamespace(
            monotonic=lambda: machine.now_s,
            time=lambda: machine.now_s,
            time_ns=lambda: int(machine.now_s * 1e9),
            sleep=machine.sleep,
        ),
        secrets: SimpleNamespace(
            token_bytes=rng.randbytes,
            token_hex=lambda size: rng.randbytes(size).hex(),
            randbits=rng.getrandbits,
        ),
        atexit: SimpleNamespace(register=lambda _: None, unregister=lambda _: None),
    }
    for module in [module for name, module in sys.modules.items() if name.startswith("skewless.online.")]:
        for real, stand_in in stand_ins.items():
            if vars(module).get(real.__name__) is real:
                patch.setattr(module, real.__name__, stand_in)


def _replace_threads(patch: MonkeyPatch, machine: Machine) -> None:
    def repeat(_, name: str, chore: Callable[[], object], every_s: float) -> None:
        machine.running[-1].chores[name] = chore

    patch.setattr(Background, "repeat", repeat)
    patch.setattr(Background, "sleep", lambda *_: None)
    patch.setattr(StageLog, "_run", lambda _: None)  # It only calls `flush`, which the workload does.


def _replace_stores(patch: MonkeyPatch, machine: Machine, meanwhile: Callable[[float], None]) -> None:
    histories = defaultdict(partial(StoreHistory, machine))  # A folder that is lost comes back as another.
    open_store = shared_state.open_store

    def opened(folder, address) -> FaultyStore:
        store = open_store(folder, address)
        machine.running[-1].handles.insert(0, store)
        return FaultyStore(store, machine, histories[folder.secret], meanwhile)

    def lose_writes() -> None:
        for history in histories.values():
            history.is_to_go_back = machine.rng.random() < 0.7

    patch.setattr(shared_state, "open_store", opened)
    machine.after_power_cut = lose_writes


def _shrink_limits(patch: MonkeyPatch, machine: Machine) -> None:
    """So that a few dozen rows fill segments, and are written in slices."""
    choice = machine.rng.choice
    patch.setattr(shared_state, "Archive", partial(shared_state.Archive, segment_bytes=choice([900, 4000])))
    patch.setattr(log_files, "SEGMENT_BYTES", choice([1500, 1 << 20]))
    patch.setattr(writer, "_MAX_DRAFTED_ROWS", choice([3, 1000]))
    patch.setattr(applier, "_KEYS_PER_WRITE", choice([8, 1000]))
    patch.setattr(applier, "SLICE_KEYS", 6)
    patch.setattr(upkeep, "SLICE_KEYS", 12)


def _reuse_compiled_plans(patch: MonkeyPatch) -> None:
    """These depend on the plan alone, and would take most of a seed's time at every opening."""
    for module, name, cached in _COMPILED:
        patch.setattr(module, name, cached)


def _by_identity(function: Callable) -> Callable:
    results = {}

    def cached(argument):
        if id(argument) not in results:
            results[id(argument)] = argument, function(argument)
        return results[id(argument)][1]

    return cached


_COMPILED = [
    (state_folder, "plan_from_json", cache(state_folder.plan_from_json)),
    (catalog, "states_of", _by_identity(lambda plan, states_of=catalog.states_of: list(states_of(plan)))),
    *(
        (module, name, _by_identity(getattr(module, name)))
        for module, name in [
            (state_folder, "plan_to_json"),
            (shared_state, "state_fingerprint"),
            (admission, "state_fingerprint"),
            (reads, "GroupState"),
        ]
    ),
]


class _SystemCalls:
    """Each call that changes the disk is a boundary. Other paths, and the simulation's own calls, pass."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._disk = machine, machine.disk

    def install(self, patch: MonkeyPatch) -> None:
        plain = {"mkdir": True, "pwrite": True, "replace": False, "unlink": False, "ftruncate": False}
        for name, needs_room in plain.items():
            self._wrap(patch, os, name, partial(self._change, name, needs_room))
        self._wrap(patch, os, "write", self._write)
        self._wrap(patch, os, "fsync", self._fsync)
        self._wrap(patch, os, "open", self._open_descriptor)
        self._wrap(patch, Path, "open", self._open_file)
        open_lock = FileLock.__init__

        def opened_lock(lock: FileLock, path: Path) -> None:
            open_lock(lock, path)
            self._machine.running[-1].handles.append(lock.file)

        patch.setattr(FileLock, "__init__", opened_lock)

    def _wrap(self, patch: MonkeyPatch, owner: object, name: str, simulated: Callable) -> None:
        real = getattr(owner, name)

        def call(target, *arguments, **options):
            is_simulated = self._machine.running and self._disk.kind_of(target)
            return (partial(simulated, real) if is_simulated else real)(target, *arguments, **options)

        patch.setattr(owner, name, call)

    def _boundary(self, call: str, target, needs_room: bool):
        faults = (*CRASHES, FULL_DISK) if needs_room else CRASHES
        return self._machine.boundary(f"{call} {self._disk.kind_of(target)}", faults)

    def _change(self, call: str, needs_room: bool, real: Callable, target, *arguments, **options):
        with self._boundary(call, target, needs_room) as fault:
            if fault == FULL_DISK:
                raise OSError(errno.ENOSPC, NO_SPACE)
            return real(target, *arguments, **options)

    def _write(self, real: Callable, descriptor: int, data: bytes) -> int:
        with self._boundary("write", descriptor, needs_room=True) as fault:
            if fault is not None:
                real(descriptor, data[: self._machine.rng.randint(0, len(data))])
            if fault == FULL_DISK:
                raise OSError(errno.ENOSPC, NO_SPACE)
            return real(descriptor, data) if fault is None else 0

    def _fsync(self, _: Callable, descriptor: int) -> None:
        self._change("fsync", self._disk.has_grown(descriptor), self._disk.sync, descriptor)

    def _open_descriptor(self, real: Callable, path, flags: int, *arguments, **options) -> int:
        return self._open(bool(flags & os.O_CREAT), real, path, flags, *arguments, **options)

    def _open_file(self, real: Callable, path: Path, mode: str = "r", *arguments, **options):
        return self._open(not mode.startswith("r"), real, path, mode, *arguments, **options)

    def _open(self, may_create: bool, real: Callable, path, *arguments, **options):
        if may_create and not os.path.exists(path):
            self._change("create", True, self._create, path)
        opened = real(path, *arguments, **options)
        self._disk.watch(path)
        if not isinstance(opened, int):
            self._machine.running[-1].handles.append(opened)
        return opened

    def _create(self, path) -> None:
        open(path, "xb").close()
        self._disk.watch(path)
