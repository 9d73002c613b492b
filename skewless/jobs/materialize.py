"""Loading the history of a plan's sources into the online store."""

from collections.abc import Iterable
from pathlib import Path

from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.jobs.progress import with_progress
from skewless.offline.history import History
from skewless.online.runtime import Runtime
from skewless.online.sdk import wall_clock_ms
from skewless.pipelines.specs import Group, Source


def leaves_of(groups: Iterable[Group]) -> dict[str, Source]:
    """The sources whose rows these groups store, by name."""
    return {leaf.name: leaf for group in groups for leaf in group.source.leaves}


def leaves_with_history(plan: Plan) -> dict[str, Source]:
    return {
        name: leaf for name, leaf in leaves_of(plan.groups.values()).items() if plan.locations[name].paths
    }


def materialize(
    plan: Plan, state: Path, history: History, store: str | None = None
) -> dict[str, dict[str, int]]:
    """Returns the rows read and applied, by source. Rows that the store already has are not applied again."""
    leaves = leaves_with_history(plan)
    if not leaves:
        raise InputError("there is nothing to load: no group reads a source that has a `path`")
    # Read everything first, so that a bad file leaves the store as it was.
    read = [(leaf, history.read(leaf)) for leaf in with_progress(list(leaves.values()), "Reading", "sources")]
    with Runtime(plan, state, wall_clock_ms, store=store) as runtime:
        applied = runtime.materialize(read)
    return {leaf.name: {"read": len(rows), "applied": applied[leaf.name]} for leaf, rows in read}
