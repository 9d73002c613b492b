"""Adds files to a folder, all of them or none, even if the process is killed.

This is for a folder that cannot be replaced by a rename, as a mounted volume cannot. The files are written to
a scratch folder inside it. The list of moves is saved before the first one, so that a later run can undo
those of a run that was killed.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from skewless.errors import InputError, StateError
from skewless.files.durable import make_folder, sync_folder
from skewless.files.locks import FileLock
from skewless.files.publishing import replace_file

_WORK = ".skewless-partial"
_LOCK, _NEW, _MOVES = f"{_WORK}/lock", f"{_WORK}/new", f"{_WORK}/moves.json"


@contextmanager
def fill_folder(folder: Path, *, last: str) -> Iterator[Path]:
    """Gives a scratch folder whose contents move into `folder` if the block succeeds, and vanish if not.

    Nothing is overwritten. The entry named `last` marks the folder as complete, and moves after the others.
    """
    existed = folder.exists()
    try:
        with _held(folder):
            (folder / _NEW).mkdir()
            yield folder / _NEW
            moves = sorted(_moves(folder, Path()), key=lambda name: name == last)
            replace_file(folder / _MOVES, json.dumps(moves))
            for name in moves:
                (folder / _NEW / name).rename(folder / name)
            sync_folder(folder)
    finally:
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def undo_killed_fill(folder: Path) -> None:
    """Removes what a killed `fill_folder` has left."""
    if (folder / _WORK).exists():
        with _held(folder):
            pass


def refuse_occupied(state: Path, command: str) -> None:
    """Raises StateError unless the state folder is new or empty."""
    undo_killed_fill(state)
    if state.exists() and (not state.is_dir() or set(os.listdir(state)) - {"lost+found"}):
        raise StateError(
            f"{state}: {command} needs a new or empty state folder; remove this one or name another"
        )


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    make_folder(folder / _WORK)
    with closing(FileLock(folder / _LOCK)) as lock:
        if not lock.acquire():
            raise StateError(f"another command is filling {folder}; name another folder")
        try:
            _take_back(folder)
            try:
                yield
            finally:
                _take_back(folder)
                shutil.rmtree(folder / _WORK, ignore_errors=True)
        finally:
            lock.release()
    with suppress(OSError):  # NFS keeps a removed file, and so its folder, until the file is closed.
        (folder / _WORK).rmdir()


def _moves(folder: Path, within: Path) -> Iterator[str]:
    """Yields the paths to rename. A folder that already exists gets its new contents one by one."""
    for name in sorted(os.listdir(folder / _NEW / within)):
        path = within / name
        if (folder / path).is_dir() and (folder / _NEW / path).is_dir():
            yield from _moves(folder, path)
        elif os.path.lexists(folder / path):
            raise InputError(f"{folder / path} is in the way, and is not overwritten; name another folder")
        else:
            yield path.as_posix()


def _take_back(folder: Path) -> None:
    """Undoes the moves unless all of them were made, and removes the scratch folder."""
    if (folder / _MOVES).exists():
        moves = json.loads((folder / _MOVES).read_bytes())
        made = [name for name in moves if not (folder / _NEW / name).exists()]
        for name in made if made != moves else ():
            if (folder / name).exists():
                (folder / name).rename(folder / _NEW / name)
        (folder / _MOVES).unlink()
    if (folder / _NEW).exists():
        shutil.rmtree(folder / _NEW)
