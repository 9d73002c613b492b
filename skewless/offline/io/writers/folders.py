"""Checks that a folder may be used for results, before a job starts to fill it."""

from skewless.errors import InputError
from skewless.files import MANIFEST, Place
from skewless.offline.io.writers.files import FILE_IN_FOLDER


def refuse_foreign(folder: Place) -> None:
    """Raises if the folder holds files that Skewless did not write, since a run replaces all of it."""
    entries = {} if folder.info().is_file else folder.entries()
    if MANIFEST not in entries and entries.keys() - {FILE_IN_FOLDER}:
        raise InputError(f"cannot replace {folder}: it holds files that Skewless did not write; name another")


def refuse_undivided(root: Place) -> None:
    """Raises if `root` holds output that is not split into days. Days beside it would repeat its rows."""
    if root.info().is_file or root.entries().keys() & {MANIFEST, FILE_IN_FOLDER}:
        raise InputError(f"cannot add days to {root}, which is not daily output; remove it or name another")
