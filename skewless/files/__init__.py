"""Local files that are written whole or not at all, and locks between processes."""

from skewless.files.durable import (
    PARTIAL_SUFFIX,
    AppendFile,
    make_file,
    make_folder,
    replace_file,
    sync_folder,
)
from skewless.files.locks import FileLock, LockBusy, is_locked
from skewless.files.staging import refuse_occupied, staged, tidy

__all__ = [
    "PARTIAL_SUFFIX",
    "AppendFile",
    "FileLock",
    "LockBusy",
    "is_locked",
    "make_file",
    "make_folder",
    "refuse_occupied",
    "replace_file",
    "staged",
    "sync_folder",
    "tidy",
]
