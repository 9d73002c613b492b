"""Makes a boundary of each system call that changes the disk."""

import errno
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pytest import MonkeyPatch

from skewless.files.locks import FileLock
from tests.simulation.machine import CRASHES, FULL_DISK, NO_SPACE, Machine


class SystemCalls:
    """Calls on other paths, and the simulation's own, pass untouched."""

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
        if not os.path.exists(path):
            flags &= ~os.O_EXCL  # `_open` creates the file first, as a step of its own.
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
