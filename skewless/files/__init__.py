"""Files on a disk or in an object store: where they are, what text they hold, and how they are published.

`places` names a file or folder, and `text` decodes its bytes. `publishing` makes a file appear whole or not
at all, by way of a hidden file from `drafts`. `folders` replaces a whole folder in one step, and `filling`
adds to a folder that cannot be replaced. `durable` has appends and syncs, and `locks` has process locks.
"""

from skewless.files.drafts import PARTIAL_SUFFIX, draft_folder, scratch_folder
from skewless.files.durable import AppendFile, make_folder, sync_folder
from skewless.files.filling import fill_folder, refuse_occupied, undo_killed_fill
from skewless.files.folders import MANIFEST, commit_folder, manifest_text, read_manifest, remove_unlisted
from skewless.files.locks import FileLock, LockBusy, is_locked
from skewless.files.places import Place, is_remote
from skewless.files.publishing import make_file, publish_draft, replace_file, write_file, write_text
from skewless.files.text import UNDECODABLE, to_utf8, undecodable_line

__all__ = [
    "MANIFEST",
    "PARTIAL_SUFFIX",
    "UNDECODABLE",
    "AppendFile",
    "FileLock",
    "LockBusy",
    "Place",
    "commit_folder",
    "draft_folder",
    "fill_folder",
    "is_locked",
    "is_remote",
    "make_file",
    "make_folder",
    "manifest_text",
    "publish_draft",
    "read_manifest",
    "refuse_occupied",
    "remove_unlisted",
    "replace_file",
    "scratch_folder",
    "sync_folder",
    "to_utf8",
    "undecodable_line",
    "undo_killed_fill",
    "write_file",
    "write_text",
]
