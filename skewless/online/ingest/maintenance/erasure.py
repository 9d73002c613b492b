"""Removes from the store the rows that `forget` has erased from the archive, by merging their keys again."""

import math
from pathlib import Path

from skewless.errors import StoreUnavailable
from skewless.online.ingest.apply import Applier
from skewless.online.ingest.maintenance.building import MANIFEST_LOST
from skewless.online.ingest.remerge import Remerge
from skewless.online.ingest.state_catalog import runs_for
from skewless.online.stores import Head, cleared_invalidations
from skewless.pipelines.formats.archive import read_commits, rows_of_runs


def erase_from_store(applier: Applier, erased: Path, earlier_erasures: int) -> int:
    """Erases the rows in the file of commits `erased`, and returns the store's new count of erasures."""
    head, manifest, _ = applier.refresh()
    if manifest.erasures < earlier_erasures:
        raise StoreUnavailable(MANIFEST_LOST)
    archive, states = applier.archive, applier.catalog.of_manifest(manifest)
    with erased.open("rb") as stream:
        runs = runs_for(states, read_commits(stream, str(erased)))

    def remerged_up_to(last: Head) -> Remerge:
        remerge = Remerge({inputs: rows_of_runs(inputs.state.source, runs) for inputs in states})
        remerge.extend(archive.commits(0, last.commit), archive.retractions(0, last.commit), last.horizon_ms)
        return remerge

    remerge = remerged_up_to(head)
    with applier.caught_up(math.inf) as snapshot:
        if (retractions := archive.retractions(head.commit)).commits:  # A correction came meanwhile.
            remerge = remerged_up_to(snapshot.head)
        else:
            remerge.extend(archive.commits(head.commit), retractions, snapshot.head.horizon_ms)
        if snapshot.manifest != manifest:
            raise StoreUnavailable(MANIFEST_LOST)
        manifest = manifest._replace(erasures=earlier_erasures + 1)
        renewed = [*cleared_invalidations(), manifest.entry(), snapshot.head.with_new_epoch().entry()]
        applier.store.write([*remerge.entries(), *renewed], snapshot.head.expected())
    applier.store.purge()  # Until this is done a power cut can undo the write, so the file must stay.
    return manifest.erasures
