"""Publishes a folder of results in one step, with a manifest that lists its files.

On a disk, the new folder trades places with the old. An object store cannot rename, so there the new files
are copied in beside the old ones, and writing the manifest is what makes them count.
"""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

from skewless.errors import InputError, too_new
from skewless.files.durable import sync_folder
from skewless.files.places import Place
from skewless.files.publishing import publish_draft, write_text

MANIFEST = "_skewless_manifest.json"
MANIFEST_VERSION = 1

_AT_FDCWD = -100
_EXCHANGE = 2


def commit_folder(staged: Place, folder: Place, manifest: dict[str, Any]) -> None:
    """Replaces `folder` with those files of `staged` that the manifest lists."""
    found = staged.entries()
    if lost := [name for name in manifest["files"] if name not in found]:
        raise InputError(
            f"{staged / lost[0]} was written by a task but is not here; the output must be a URI, or a "
            "folder that every executor shares, and only one run may write it at a time"
        )
    if folder.root:
        _commit_objects(staged, folder, manifest)
        return
    remove_unlisted(staged, manifest)
    write_text(manifest_text(manifest), staged / MANIFEST)
    with folder.failing_to("replace"):
        _swap(Path(staged.path), Path(folder.path))


def remove_unlisted(folder: Place, manifest: dict[str, Any]) -> None:
    """Removes what earlier runs and repeated tasks have left in the folder."""
    for name in folder.entries().keys() - {MANIFEST, *manifest["files"]}:
        (folder / name).remove()


def manifest_text(content: dict[str, Any]) -> str:
    return json.dumps({"version": MANIFEST_VERSION, **content}, indent=2) + "\n"


def read_manifest(file: Place) -> dict[str, Any]:
    """Raises InputError if the manifest is damaged, or if a newer release wrote it."""
    content = file.read_bytes()
    try:
        manifest = json.loads(content)
        is_newer = manifest["version"] > MANIFEST_VERSION
        is_whole = is_newer or manifest.keys() >= {"run", "files", "counts"}
    except (ValueError, TypeError, KeyError, RecursionError):
        is_newer = is_whole = False
    if not is_whole:
        raise InputError(f"{file} is damaged; remove its folder and write that again")
    if is_newer:
        raise InputError(too_new(file, manifest["version"], MANIFEST_VERSION))
    return manifest


def _commit_objects(staged: Place, folder: Place, manifest: dict[str, Any]) -> None:
    filesystem, path = folder.resolved()
    if folder.info().is_file:
        folder.remove()
    if not (folder / MANIFEST).exists():  # An empty manifest hides the files while they are copied.
        write_text(manifest_text({"run": None, "files": {}, "counts": {}}), folder / MANIFEST)
    with folder.failing_to("write"):
        for name in manifest["files"]:
            filesystem.copy_file((staged / name).resolved()[1], f"{path}/{name}")
    write_text(manifest_text(manifest), folder / MANIFEST)
    remove_unlisted(folder, manifest)


def _swap(new: Path, path: Path) -> None:
    """Moves `new` to `path`. What was at `path` ends up at or beside `new`, for the caller to remove."""
    if os.path.lexists(path):
        if _exchange(os.fsencode(new), os.fsencode(path)):
            sync_folder(path.parent)
            return
        os.rename(path, f"{new}.replaced")
    publish_draft(new, path)


def _exchange(first: bytes, second: bytes) -> bool:
    """Swaps two paths atomically, which Python has no call for. Returns False on NFS, which cannot."""
    library = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return library.renamex_np(first, second, _EXCHANGE) == 0
    exchange = getattr(library, "renameat2", None)
    return exchange is not None and exchange(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE) == 0
