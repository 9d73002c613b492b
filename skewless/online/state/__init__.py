"""The state folder, and the small files in it that processes share."""

from skewless.online.state.background import Background
from skewless.online.state.clocks import SKEW_MS, WILD_MS, StateClock
from skewless.online.state.folder import StateFolder, notes_in
from skewless.online.state.forgotten import (
    ForgottenFile,
    ForgottenKeys,
    NamedColumns,
    names_of,
    note_forgotten,
)
from skewless.online.state.live_plans import LivePlans, PlanWatcher, plan_watchers
from skewless.online.state.log_claims import Claim, claims, stake
from skewless.online.state.quarantine import Quarantine
from skewless.online.state.releases import Lineup, Releases, last_opening, live_lineup

__all__ = [
    "SKEW_MS",
    "WILD_MS",
    "Background",
    "Claim",
    "ForgottenFile",
    "ForgottenKeys",
    "Lineup",
    "LivePlans",
    "NamedColumns",
    "PlanWatcher",
    "Quarantine",
    "Releases",
    "StateClock",
    "StateFolder",
    "claims",
    "last_opening",
    "live_lineup",
    "names_of",
    "note_forgotten",
    "notes_in",
    "plan_watchers",
    "stake",
]
