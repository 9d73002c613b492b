"""Publishes a file: readers see all of the old one or all of the new one, whenever the writer is killed.

On a disk there are four steps:

1. Write a hidden draft beside the file.
2. Sync the draft, so that its bytes are on the disk before its name is.
3. Rename the draft to the file. This is the moment at which it becomes visible.
4. Sync the folder, so that a power cut cannot undo the rename.

In an object store, an upload becomes visible when it completes. The draft is a local temporary file.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from skewless.errors import InputError
from skewless.files.drafts import draft_file
from skewless.files.durable import sync_folder
from skewless.files.places import Place

_UPLOAD_BYTES = 8 << 20

Result = TypeVar("Result")


@contextmanager
def publishing(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Opens a draft that replaces `path` if the block succeeds. Raises OSError if the disk fails.

    A new file gets `mode`, less the umask. A file that is replaced keeps its permissions.
    """
    with draft_file(path, mode=mode) as (draft, file):
        if path.exists():
            draft.chmod(path.stat().st_mode & 0o777)
        yield file
        file.flush()
        os.fsync(file.fileno())
        publish_draft(draft, path)


def replace_file(path: Path, content: str | bytes, *, mode: int = 0o666) -> None:
    """Publishes content that is already in memory."""
    with publishing(path, mode=mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def make_file(path: Path, content: Callable[[], str | bytes], *, mode: int = 0o666) -> None:
    """Writes the file unless it exists. One that exists is synced, as its writer may have been killed."""
    if path.exists():
        sync_folder(path.parent)
    else:
        replace_file(path, content(), mode=mode)


def publish_draft(draft: Path, path: Path) -> None:
    """Takes steps 3 and 4 for a file or folder that is already written and synced."""
    draft.replace(path)
    sync_folder(path.parent)


def write_file(place: Place, fill: Callable[[BinaryIO], Result]) -> Result:
    """Publishes an output that a user has named, on a disk or in an object store.

    Missing folders are made and links are followed. Returns what `fill` returns, or raises InputError.
    """
    if place.is_folder():
        raise InputError(f"cannot write {place}: it is a folder; name a file")
    with place.failing_to("write"):
        if place.root:
            return _upload(place, fill)
        if os.path.exists(place.path) and not os.path.isfile(place.path):
            with open(place.path, "wb") as file:  # A rename would replace the pipe or device itself.
                return fill(file)
        path = Path(place.absolute.path)
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        with publishing(path) as file:
            return fill(file)


def write_text(text: str, path: Place | Path | str) -> None:
    write_file(Place.of(path), lambda file: file.write(text.encode(errors="backslashreplace")))


def _upload(place: Place, fill: Callable[[BinaryIO], Result]) -> Result:
    """Arrow completes an upload even when it is abandoned, so this starts it only once the file is whole."""
    filesystem, path = place.resolved()
    with tempfile.TemporaryFile() as draft:
        result = fill(draft)
        draft.seek(0)
        with filesystem.open_output_stream(path, compression=None) as stream:
            shutil.copyfileobj(draft, stream, _UPLOAD_BYTES)
    return result
