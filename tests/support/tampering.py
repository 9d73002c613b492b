"""Changes an embedded store behind its archive's back."""

import struct
from contextlib import closing

from rocksdict import Options, Rdict

from skewless.online.stores.keyspace import prefix_of
from skewless.pipelines.aggregation.state.summaries import state_fingerprint


def _opened(state):
    return closing(Rdict(str(state / "store"), Options(raw_mode=True)))


def tamper(state, old: float, new: float) -> None:
    """Replaces a float in the one value that holds it."""
    old_bytes, new_bytes = struct.pack("<d", old), struct.pack("<d", new)
    with _opened(state) as store:
        [(key, value)] = [(key, value) for key, value in store.items() if old_bytes in value]
        store[key] = value.replace(old_bytes, new_bytes)


def transplant(group, donor, state) -> None:
    """Gives a state the values that another one holds for the group."""
    prefix = prefix_of(state_fingerprint(group))
    with _opened(donor) as source, _opened(state) as store:
        for key, value in source.items():
            if key.startswith(prefix):
                store[key] = value
