"""`apply` and `rollback`: build the states of the plans that are to be served, and then switch to them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from skewless.errors import InputError, StateError
from skewless.feature_defs.plan import Plan, ingest_differences
from skewless.jobs.admin.changes.build_states import Built, built_states
from skewless.jobs.admin.live_state import lock_live_state
from skewless.offline.lookup import History
from skewless.online.lifecycle import LockedState, lock_state
from skewless.online.state import Lineup, Releases

KEPT_LINEUPS = 3
WAIT_S = 300.0


@dataclass(frozen=True)
class Switch:
    """The result of a switch. `switched` names the servers and stream jobs that have moved over."""

    before: Lineup
    after: Lineup
    built: Built
    switched: list[str]


def apply(
    plan: Plan,
    state: Path,
    history: History,
    *,
    store: str | None = None,
    beside: bool = False,
    wait_s: float = WAIT_S,
    accept_missing: bool = False,
) -> Switch:
    """Serves the plan in place of the present ones, or `beside` them to the requests that name it."""
    with lock_state(state, store) as locked:
        before = locked.lineup
        after: Lineup = (plan.fingerprint,)
        if beside:
            _check_fits_beside(locked, plan)
            after = tuple(dict.fromkeys([*before, *after]))
        if before and not locked.releases.current:
            # Record the present plan, so that its states are kept even with no server running.
            locked.save_releases(Releases(earlier=(before,)))
        earlier = locked.releases.earlier if locked.releases.current else ()
        if before and before != after:
            earlier = (before, *earlier)[:KEPT_LINEUPS]
        locked.folder.save_plan(plan, overwrite=True)
        return _switch(locked, [plan], lambda _: history, Releases(after, earlier), wait_s, accept_missing)


def rollback(
    state: Path, *, store: str | None = None, wait_s: float = WAIT_S, accept_missing: bool = False
) -> Switch:
    """Undoes the last `apply`. A state that must be rebuilt is read from the earlier plan's paths."""
    with lock_live_state(state, store) as locked:
        releases = locked.releases
        if not (releases.current and releases.earlier):
            raise StateError(f"{state} keeps no earlier plan to go back to")
        after, *earlier = releases.earlier
        plans = [locked.folder.plan(plan) for plan in after]
        return _switch(locked, plans, History, Releases(after, tuple(earlier)), wait_s, accept_missing)


def _switch(
    locked: LockedState,
    plans: Sequence[Plan],
    history_of: Callable[[Plan], History],
    releases: Releases,
    wait_s: float,
    accept_missing: bool,
) -> Switch:
    before = locked.lineup
    with locked.open(None if before else plans[0]) as opened, ExitStack() as held:
        built, *others = [
            held.enter_context(
                built_states(locked, opened, plan, history_of(plan), accept_missing=accept_missing)
            )
            for plan in plans
        ]
        switched, late = locked.switch(releases, wait_s)
    built.warnings += [warning for other in others for warning in other.warnings]
    built.warnings += [f"{name} has not switched yet, and will as soon as it can" for name in late]
    return Switch(before, releases.current, built, switched)


def _check_fits_beside(locked: LockedState, plan: Plan) -> None:
    """Raises `InputError` unless the live plan ingests everything that this one needs."""
    if not locked.lineup:
        raise InputError(f"no plan is served from {locked.path} yet, so leave out --beside")
    main = locked.live_plan
    for name, group in plan.groups.items():
        for what in ingest_differences(group.stored_source, main, of_new=True):
            raise InputError(
                f"group {name!r} needs {what}, which the plan being served does not ingest that way; "
                "apply the change to the sources first"
            )
