"""Jobs that change a live state: `apply`, `rollback`, `gc` and `forget`."""

from skewless.jobs.admin.changes import forget_key, switch_plans
from skewless.jobs.admin.changes.forget_key import archived_columns, erase_from_logs
from skewless.jobs.admin.changes.garbage_collection import collect_garbage
from skewless.jobs.admin.changes.live_state import (
    LiveState,
    discard_embedded_store,
    held_state,
    in_use,
    live_plan,
    under_change_lock,
)
from skewless.jobs.admin.changes.switch_plans import Switch

__all__ = [
    "LiveState",
    "Switch",
    "archived_columns",
    "collect_garbage",
    "discard_embedded_store",
    "erase_from_logs",
    "forget_key",
    "held_state",
    "in_use",
    "live_plan",
    "switch_plans",
    "under_change_lock",
]
