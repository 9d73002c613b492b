"""Files and folders, on this machine or in an object store."""

from skewless.offline.io.storage.drafts import draft_file, draft_folder, scratch_folder
from skewless.offline.io.storage.listing import CATALOG, DataFile, distinct_files
from skewless.offline.io.storage.manifests import MANIFEST, manifest_text, read_manifest
from skewless.offline.io.storage.places import Place

__all__ = [
    "CATALOG",
    "MANIFEST",
    "DataFile",
    "Place",
    "distinct_files",
    "draft_file",
    "draft_folder",
    "manifest_text",
    "read_manifest",
    "scratch_folder",
]
