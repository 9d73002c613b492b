"""Publishes a job's staged files as a folder for each day. `tables` has the same methods for a lake table."""

from typing import Any

from skewless.files import MANIFEST, Place, commit_folder, read_manifest, remove_unlisted
from skewless.offline.io.writers import refuse_foreign, refuse_undivided
from skewless.offline.output.sinks import StagedFiles, day_folder


class DayFolders:
    """The folders under `root` that a job is about to write. Making one raises if `days` may not go there."""

    def __init__(self, place: Place, days: range) -> None:
        self.root = place.absolute
        refuse_undivided(self.root)
        for day in days:
            refuse_foreign(self.root / day_folder(day))

    def manifest_of(self, day: int) -> dict[str, Any] | None:
        """Returns None unless the day is there with all of its files, each at its full size."""
        entries = {} if (folder := self.root / day_folder(day)).info().is_file else folder.entries()
        manifest = read_manifest(folder / MANIFEST) if MANIFEST in entries else None
        if not manifest or not manifest["run"] or not entries.keys() >= manifest["files"].keys():
            return None
        sizes = {name: entry.size for name, entry in entries.items()}
        return manifest if manifest.get("bytes", {}).items() <= sizes.items() else None

    def tidy(self, day: int, manifest: dict[str, Any]) -> None:
        """Removes what an interrupted run has left in a day that is kept."""
        remove_unlisted(self.root / day_folder(day), manifest)

    def publish(self, day: int, staged: StagedFiles) -> None:
        entries = staged.folder.entries()
        sizes = {name: entry.size for name, entry in entries.items() if name in staged.manifest["files"]}
        commit_folder(staged.folder, self.root / day_folder(day), {**staged.manifest, "bytes": sizes})
