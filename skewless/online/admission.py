"""Which plans may open a state as it is, and which need `apply` first."""

import logging

from skewless.errors import StateError
from skewless.feature_defs.feeding import shortfalls
from skewless.feature_defs.plan import Plan
from skewless.online.keyspace import Standing
from skewless.online.releases import Releases
from skewless.online.state_folder import StateFolder
from skewless.online.writing.catalog import reach_of
from skewless.pipelines.records import layout
from skewless.pipelines.source_rows import ALWAYS
from skewless.pipelines.specs import Source
from skewless.pipelines.stored import state_fingerprint

_logger = logging.getLogger("skewless")


def admit(folder: StateFolder, plan: Plan, standing: Standing, store_kind: str) -> None:
    """Refuses a plan that would find its sources' rows gone, because it gives them another meaning."""
    releases, ledger = Releases.read(folder.path), standing.ledger
    if plan.fingerprint not in {*releases.kept, *releases.next}:
        leaves = (leaf for group in plan.groups.values() for leaf in group.stored_source.leaves)
        for leaf in (leaf for leaf in leaves if leaf.name in ledger.sources):
            for what in shortfalls(leaf, folder.plan(ledger.sources[leaf.name].plan), of_new=False):
                raise StateError(
                    f"{what} was defined otherwise when its rows were ingested; "
                    "run `skewless apply`, which rebuilds it from history, or restore that definition"
                )
        _warn_of_freed_events(folder, plan, standing)
    if plan.fingerprint not in releases.next:
        folder.note_opened(plan, store_kind)


def reaches_freed_events(folder: StateFolder, plan: Plan, leaf: Source, now_ms: int) -> bool:
    """Whether the plan's windows over the source may cover events that `gc` has taken from the archive."""
    freed_ms = folder.read_notes(layout.TRIMMED).get(leaf.row_meaning, ALWAYS)
    reach_ms = reach_of(plan, leaf)
    return freed_ms != ALWAYS and (reach_ms is None or freed_ms > now_ms - reach_ms)


def _warn_of_freed_events(folder: StateFolder, plan: Plan, standing: Standing) -> None:
    for name, group in plan.groups.items():
        if state_fingerprint(group) not in standing.manifest.states and any(
            reaches_freed_events(folder, plan, leaf, standing.head.time_ms) for leaf in group.source.leaves
        ):
            _logger.warning(
                "group %r may lack events that `gc` has freed, until `skewless apply` loads its files", name
            )
