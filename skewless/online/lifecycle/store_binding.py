"""Binds a state folder to one store, so that no command switches it by accident and no copy shares it.

A copy of a folder is recognised when it is opened while none of its own processes is running. It then gets a
Redis hash of its own, which is filled from its own archive. Any one of these signs is enough:

- The folder's inode has changed, as it does with `cp` or `tar`. Release 0.1.0 noted no inode, and there
  the sign is that the folder's files are newer than its last commit.
- The hash was last written by a process that this folder has never heard of.
- A process is still writing its keepalive to the hash, as it is after a snapshot of a live volume.
"""

import hashlib
import logging
import math
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from skewless.errors import StateError
from skewless.files import FileLock
from skewless.online.state import StateFolder, last_opening, read_notes_file
from skewless.online.stores import (
    HEAD_KEY,
    KEEPALIVE_KEY,
    Address,
    EmbeddedStore,
    RemoteStore,
    Store,
    store_address,
)
from skewless.pipelines.formats.archive import read_archive
from skewless.pipelines.formats.state_folder import layout

EMBEDDED = "embedded"

_OPENERS_KEPT = 256
_CLOSED = "closed"
_KEEPALIVE_WAIT_S = 2.0
_POLL_S = 0.05
_logger = logging.getLogger("skewless")


class Binding(NamedTuple):
    """The record of which store a state uses.

    `names` are the URLs by which the store has been reached, without passwords, or just `EMBEDDED`. `salt`
    sets a copy's hash apart from the original's, and `inode` is the folder's. `openers` are the processes
    that opened it last. `former` are the hashes that the folder had before it was taken for a copy, or moved
    to another server.
    """

    names: Sequence[str] = ()
    salt: str = ""
    inode: int | None = None
    openers: Sequence[str] = ()
    former: Sequence[str] = ()

    @staticmethod
    def read(state: Path) -> "Binding":
        return Binding(**read_notes_file(state / layout.BINDING))

    def namespace(self, folder: StateFolder) -> str:
        """The id in the name of the state's Redis hash."""
        return hashlib.sha256(folder.secret + self.salt.encode()).hexdigest()[:16]


def store_name(url: str | None) -> str:
    """The URL without its user, password and options."""
    if url is None:
        return EMBEDDED
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def open_store(folder: StateFolder, url: str | None) -> Store:
    """Opens the state's own store. Raises `StateError` if `url`, or its absence, names another."""
    if url is not None:
        return open_remote_store(folder, url)
    with _binding(folder, url) as binding:
        if not binding.names:
            _write(folder, binding._replace(names=[EMBEDDED], inode=folder.path.stat().st_ino))
    return EmbeddedStore(folder.path)


def open_remote_store(folder: StateFolder, url: str) -> RemoteStore:
    """Opens the state's Redis hash. A URL that is new to the state must lead to the state's data."""
    address, name = store_address(url), store_name(url)
    with _binding(folder, url) as binding:
        if name not in binding.names and (binding.names or folder.plans_in_use()):
            with closing(address.open(binding.namespace(folder))) as store:
                if store.get([HEAD_KEY]) == [None]:
                    raise _another_store(folder.path, binding, url)
        if _is_copy(folder, binding, address):
            _logger.warning(
                "%s is a copy of another state, so it gets data of its own in %s", folder.path, name
            )
            former = [*binding.former, f"skewless:{binding.namespace(folder)} in {name}"]
            binding = binding._replace(salt=secrets.token_hex(8), former=former)
        # A server may outlive any number of short jobs, and must still be known when it closes.
        live = folder.processes_alive()
        openers = [one for one in binding.openers[:-_OPENERS_KEPT] if one in live]
        openers += [*binding.openers[-_OPENERS_KEPT:], folder.process]
        names, inode = sorted({*binding.names, name}), folder.path.stat().st_ino
        _write(folder, binding._replace(names=names, inode=inode, openers=openers))
    return address.open(binding.namespace(folder))


def rebind(folder: StateFolder, url: str | None) -> None:
    """Binds the state to the store at `url`, which the caller must empty. No process may have it open."""
    binding, name = Binding.read(folder.path), store_name(url)
    if url is not None:
        store_address(url).open(binding.namespace(folder)).close()  # A wrong URL must change nothing.
    hashes = {one: f"skewless:{binding.namespace(folder)} in {one}" for one in (*binding.names, name)}
    left = [hashes[one] for one in binding.names if one != EMBEDDED]
    former = [one for one in dict.fromkeys([*binding.former, *left]) if one != hashes[name]]
    _write(folder, binding._replace(names=[name], former=former))


def former_hashes(state: Path) -> list[str]:
    """Describes each Redis hash that the state once used."""
    return [
        f"the hash {one}, which this folder used before; delete it unless another state uses it"
        for one in Binding.read(state).former
    ]


def refuse_another_kind(state: Path, url: str | None) -> None:
    """Raises `StateError` if the state has an embedded store and `url` is given, or the other way round."""
    binding = Binding.read(state)
    # Release 0.1.0 noted only the kind of store.
    kinds = binding.names or [kind.replace(EmbeddedStore.kind, EMBEDDED) for kind in last_opening(state)[1:]]
    if kinds and (EMBEDDED in kinds) != (url is None):
        raise _another_store(state, binding._replace(names=kinds), url)


def send_keepalive(store: Store, folder: StateFolder) -> None:
    """Shows any copy of the folder that the hash is in use."""
    store.write([(KEEPALIVE_KEY, f"{folder.process} {secrets.token_hex(4)}".encode())], {})


def end_keepalive(store: Store, folder: StateFolder) -> None:
    """If this process is the last, marks the hash as closed, so that the next need not wait to see."""
    folder.close()
    if not folder.plans_in_use():
        with suppress(StateError):
            store.write([(KEEPALIVE_KEY, f"{folder.process} {_CLOSED}".encode())], {})


@contextmanager
def _binding(folder: StateFolder, url: str | None) -> Iterator[Binding]:
    with closing(FileLock(folder.path / layout.BINDING_LOCK)) as lock, lock.held(math.inf):
        refuse_another_kind(folder.path, url)
        yield Binding.read(folder.path)


def _write(folder: StateFolder, binding: Binding) -> None:
    folder.write_notes(layout.BINDING, binding._asdict())


def _is_copy(folder: StateFolder, binding: Binding, address: Address) -> bool:
    """Whether the folder shows one of the signs that the module's docstring lists."""
    with closing(address.open(binding.namespace(folder))) as store:
        [first], deadline = store.get([KEEPALIVE_KEY]), time.monotonic() + _KEEPALIVE_WAIT_S
        keepalive = first
        while not folder.plans_in_use():
            if binding.inode is None and store.get([HEAD_KEY]) != [None]:
                return _is_newer_than_its_archive(folder.path)
            if binding.inode not in (None, folder.path.stat().st_ino):
                return True
            if keepalive is None:
                return False
            process, _, mark = keepalive.decode().partition(" ")
            if process not in binding.openers or (keepalive != first and mark != _CLOSED):
                return True
            if mark == _CLOSED or time.monotonic() > deadline:
                return False
            time.sleep(_POLL_S)
            [keepalive] = store.get([KEEPALIVE_KEY])
    return False


def _is_newer_than_its_archive(state: Path) -> bool:
    """Whether the marker file is newer than the last commits, as it is only in a copy."""
    archive, made_ms = state / layout.ARCHIVE, (state / layout.MARKER).stat().st_ctime_ns // 1_000_000
    starts = layout.segment_starts(os.listdir(archive) if archive.exists() else ())
    commits = read_archive(str(archive), starts, open, after=max(starts[-2:][:1], default=1) - 1)
    return all(commit.time_ms < made_ms for commit in commits)


def _another_store(state: Path, binding: Binding, url: str | None) -> StateError:
    move = f"skewless rebuild --state {state} --move" + ("" if url is None else " --store URL")
    if EMBEDDED in binding.names:
        cause = "has an embedded store; leave out --store and $SKEWLESS_STORE"
    else:
        cause = f"has its store in {' or '.join(binding.names) or 'another Redis'}; give that URL as --store"
    return StateError(
        f"{state} {cause}. To move it to {store_name(url)}, stop its processes and run `{move}`"
    )
