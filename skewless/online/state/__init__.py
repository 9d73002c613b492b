"""The state folder, and the small files in it that processes share.

`folder` creates or opens it, and keeps its plans. `releases` says which plans are to be served, and
`live_plans` moves running processes over to them. `forgotten` lists the erased keys, `log_claims` the logs
that stream jobs still need, and `quarantine` the bad rows. `clocks` guards against a wrong clock, and
`background` runs a process's periodic tasks.
"""

from skewless.online.state.background import Background
from skewless.online.state.clocks import SKEW_MS, StateClock
from skewless.online.state.folder import StateFolder, read_notes_file
from skewless.online.state.forgotten import ForgottenFile, ForgottenKeys, NamedColumns, column_aliases
from skewless.online.state.live_plans import LivePlans, plan_watchers, switch_watchers
from skewless.online.state.log_claims import LogClaim, read_claims, save_claim
from skewless.online.state.quarantine import Quarantine
from skewless.online.state.releases import Lineup, Releases, last_opening, live_lineup

__all__ = [
    "SKEW_MS",
    "Background",
    "ForgottenFile",
    "ForgottenKeys",
    "Lineup",
    "LivePlans",
    "LogClaim",
    "NamedColumns",
    "Quarantine",
    "Releases",
    "StateClock",
    "StateFolder",
    "column_aliases",
    "last_opening",
    "live_lineup",
    "plan_watchers",
    "read_claims",
    "read_notes_file",
    "save_claim",
    "switch_watchers",
]
