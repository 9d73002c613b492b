"""Opens a state, and offers the operations that serving and the admin jobs are made of.

`open_state.OpenState` is a state that one process has open: it ingests, loads, expires and rewrites history.
Opening it runs `store_binding`, which checks that the store is the state's own, and `admission`, which checks
that the plan fits. `locked_state.LockedState` is a state that one job has locked in order to change it: it
switches plans, discards the store (`store_reset`) and gives the files for a backup (`consistent_copy`).
"""

from skewless.online.lifecycle.locked_state import LockedState, lock_state
from skewless.online.lifecycle.open_state import OpenState, StoreStatus
from skewless.online.lifecycle.store_binding import rebind

__all__ = ["LockedState", "OpenState", "StoreStatus", "lock_state", "rebind"]
