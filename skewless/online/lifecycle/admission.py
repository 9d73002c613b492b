"""Decides whether a plan may open a state as it is, or needs `apply` first."""

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan, ingest_differences
from skewless.online.state import Releases, StateFolder
from skewless.online.stores import SourceProgress


def refuse_redefined_sources(folder: StateFolder, plan: Plan, progress: SourceProgress) -> None:
    """Raises `StateError` if the plan defines a source in a way that its ingested rows do not fit."""
    releases = Releases.read(folder.path)
    if plan.fingerprint not in {*releases.kept, *releases.next}:
        leaves = (leaf for group in plan.groups.values() for leaf in group.stored_source.leaves)
        for leaf in (leaf for leaf in leaves if leaf.name in progress.sources):
            for what in ingest_differences(leaf, folder.plan(progress.sources[leaf.name].plan), of_new=False):
                raise StateError(
                    f"{what} was defined otherwise when its rows were ingested; "
                    "run `skewless apply`, which rebuilds it from history, or restore that definition"
                )
