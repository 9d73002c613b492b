"""Hidden files and folders in which an output is made, and which a killed run does not leave for good.

A draft is named after its output and locked while it is in use. So the next run finds one that was
abandoned, without listing the folder, and runs at the same time each get their own.
"""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO


@contextmanager
def draft_file(output: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new, open file beside `output`. It is removed afterwards, unless the block has renamed it."""
    stem = hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]
    for number in count():
        draft = output.with_name(f".skewless-{stem}-{number}.tmp")
        _remove_if_abandoned(draft)
        try:
            file = draft.open("xb")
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
    """A new folder beside `output`. Whatever has its name afterwards is removed."""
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
    """A private one among the system's temporary files."""
    with draft_folder(Path(tempfile.gettempdir(), f"{purpose}-{os.getuid()}"), mode=0o700) as folder:
        yield folder


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError), draft.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_at(file, draft):
            draft.unlink()


def _claim(file: BinaryIO, draft: Path) -> bool:
    """False if another run took the new file for an abandoned one before it was locked."""
    with suppress(OSError):  # Where a file system has no locks, no draft is ever taken for abandoned.
        fcntl.flock(file, fcntl.LOCK_EX)
    return _is_at(file, draft)


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
