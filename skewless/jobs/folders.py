"""Filling a new folder whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose contents move into `folder` if the block succeeds, and vanish if not.

    It lies inside `folder`, which may be a mounted volume and so cannot be replaced by a rename.
    """
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield scratch
        # Plain files go last, as one of them marks the folder as complete.
        for entry in sorted(scratch.iterdir(), key=Path.is_file):
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(scratch)
        if not existed and not any(folder.iterdir()):
            folder.rmdir()
