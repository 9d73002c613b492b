"""Opens a state, and offers the operations that the admin jobs are made of."""

from skewless.online.lifecycle.open_state import OpenState
from skewless.online.lifecycle.store_binding import (
    former_hashes,
    open_remote_store,
    rebind,
    refuse_another_kind,
)

__all__ = ["OpenState", "former_hashes", "open_remote_store", "rebind", "refuse_another_kind"]
