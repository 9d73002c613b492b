"""Replacing a folder of results in one step."""

import ctypes
import os
import sys
from typing import Any

from skewless.errors import InputError
from skewless.files import MANIFEST, Place, manifest_text
from skewless.offline.io.writers.files import FILE_IN_FOLDER, write_text

_AT_FDCWD = -100
_EXCHANGE = 2


def refuse_foreign(folder: Place) -> None:
    """Only what Skewless wrote is ever replaced."""
    entries = {} if folder.info().is_file else folder.entries()
    if MANIFEST not in entries and entries.keys() - {FILE_IN_FOLDER}:
        raise InputError(f"cannot replace {folder}: it holds files that Skewless did not write; name another")


def refuse_undivided(root: Place) -> None:
    """Days beside the output of a run without days would have each row read twice."""
    if root.info().is_file or root.entries().keys() & {MANIFEST, FILE_IN_FOLDER}:
        raise InputError(f"cannot add days to {root}, which is not daily output; remove it or name another")


def commit_folder(staged: Place, folder: Place, manifest: dict[str, Any]) -> None:
    """Puts the staged files that the manifest lists in the place of `folder`."""
    found = staged.entries()
    if lost := [name for name in manifest["files"] if name not in found]:
        raise InputError(
            f"{staged / lost[0]} was written by a task but is not here; the output must be a URI, or a "
            "folder that every executor shares, and only one run may write it at a time"
        )
    if folder.root:
        _commit_objects(staged, folder, manifest)
        return
    for stray in found.keys() - manifest["files"].keys():
        (staged / stray).remove()
    write_text(manifest_text(manifest), staged / MANIFEST)
    with folder.failing_to("replace"):
        _swap(staged.path, folder.path)


def _commit_objects(staged: Place, folder: Place, manifest: dict[str, Any]) -> None:
    """There is no rename here. The new files join the old, and the manifest says which of them count."""
    filesystem, path = folder.resolved()
    if folder.info().is_file:
        folder.remove()
    if not (folder / MANIFEST).exists():
        write_text(manifest_text({"run": None, "files": {}, "counts": {}}), folder / MANIFEST)
    with folder.failing_to("write"):
        for name in manifest["files"]:
            filesystem.copy_file((staged / name).resolved()[1], f"{path}/{name}")
    write_text(manifest_text(manifest), folder / MANIFEST)
    remove_unlisted(folder, manifest)


def remove_unlisted(folder: Place, manifest: dict[str, Any]) -> None:
    for name in folder.entries().keys() - {MANIFEST, *manifest["files"]}:
        (folder / name).remove()


def _swap(new: str, path: str) -> None:
    """What stood at `path` ends up beside `new`."""
    if os.path.lexists(path):
        if _exchanged(os.fsencode(new), os.fsencode(path)):
            return
        os.rename(path, f"{new}.replaced")
    os.rename(new, path)


def _exchanged(first: bytes, second: bytes) -> bool:
    """Python has no call for this, and some file systems, such as NFS, cannot do it."""
    library = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return library.renamex_np(first, second, _EXCHANGE) == 0
    exchange = getattr(library, "renameat2", None)
    return exchange is not None and exchange(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE) == 0
