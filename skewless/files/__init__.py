"""Local files that are written whole or not at all, and locks between processes."""

from skewless.files.drafts import draft_file, draft_folder, scratch_folder
from skewless.files.durable import (
    PARTIAL_SUFFIX,
    AppendFile,
    make_file,
    make_folder,
    replace_file,
    sync_folder,
)
from skewless.files.filling import fill_folder, refuse_occupied, undo_killed_fill
from skewless.files.locks import FileLock, LockBusy, is_locked
from skewless.files.manifests import MANIFEST, manifest_text, read_manifest
from skewless.files.places import Place, is_remote

__all__ = [
    "MANIFEST",
    "PARTIAL_SUFFIX",
    "AppendFile",
    "FileLock",
    "LockBusy",
    "Place",
    "draft_file",
    "draft_folder",
    "fill_folder",
    "is_locked",
    "is_remote",
    "make_file",
    "make_folder",
    "manifest_text",
    "read_manifest",
    "refuse_occupied",
    "replace_file",
    "scratch_folder",
    "sync_folder",
    "undo_killed_fill",
]
