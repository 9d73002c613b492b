"""Drafts: the hidden files and folders in which an output is written before it is published.

A draft is named after its output, and is locked while it is in use. So two runs at once each get their own
draft, and the next run finds and removes one that a killed run has left, without listing the folder.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"
_NAME_CHARACTERS = 48  # Even at four bytes each, they leave a draft's name below the limit of 255.


@contextmanager
def draft_file(output: Path, *, mode: int = 0o666) -> Iterator[tuple[Path, BinaryIO]]:
    """Opens a new file beside `output`, and removes it afterwards unless the block has renamed it."""
    for number in count():
        draft = output.with_name(f".skewless-{number}-{output.name[:_NAME_CHARACTERS]}{PARTIAL_SUFFIX}")
        _remove_if_abandoned(draft)
        try:
            file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        except FileExistsError:
            continue
        with file:
            if _claim(file, draft):
                try:
                    yield draft, file
                finally:
                    if _is_at(file, draft):
                        draft.unlink()
                return


@contextmanager
def draft_folder(output: Path, *, mode: int = 0o777) -> Iterator[Path]:
    """Makes a new folder beside `output`, and afterwards removes whatever then has its name."""
    with draft_file(output) as (claim, _):
        folder = claim.with_suffix(".parts.tmp")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """Makes a private folder among the system's temporary files, and removes it afterwards."""
    with draft_folder(Path(tempfile.gettempdir(), f"{purpose}-{os.getuid()}"), mode=0o700) as folder:
        yield folder


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError), draft.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_at(file, draft):
            draft.unlink()


def _claim(file: BinaryIO, draft: Path) -> bool:
    """Locks the draft. Returns False if another run removed it first, taking it for an abandoned one."""
    with suppress(OSError):  # Where a file system has no locks, no draft is ever taken for abandoned.
        fcntl.flock(file, fcntl.LOCK_EX)
    return _is_at(file, draft)


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
