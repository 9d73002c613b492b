"""Removes dead keys: those that can no longer change an answer.

Keys are judged at the store's horizon and not by a clock, because no request is earlier than the horizon.
"""

import time

import numpy as np

from skewless.online.ingest.apply import Applier
from skewless.online.stores import STATES_PREFIX, UNDO_PREFIX, prefix_of
from skewless.pipelines.columns import join_bytes

_REST_S = 0.01


def advance_horizon(applier: Applier, horizon_ms: int) -> None:
    """Refuses requests before `horizon_ms` from now on, so that `gc` can free the rows that only they see."""
    with applier.caught_up() as (head, _, _):
        if horizon_ms > head.horizon_ms:
            applier.store.write([head._replace(horizon_ms=horizon_ms).entry()], head.expected())
            applier.refresh()


def remove_dead_keys(applier: Applier) -> int:
    """Returns how many keys were dead. It takes the commit lock for one slice of keys at a time."""
    for keys in applier.store.scan(UNDO_PREFIX):  # A process that is killed just after a load leaves these.
        with applier.caught_up() as snapshot:
            applier.store.write(((key, b"") for key in keys), snapshot.head.expected())
    return sum(_remove_dead_among(applier, keys) for keys in applier.store.scan(STATES_PREFIX))


def _remove_dead_among(applier: Applier, keys: list[bytes]) -> int:
    with applier.caught_up() as (head, manifest, _):
        scanned = np.array(keys, object)
        prefixes = np.array(keys, f"V{len(prefix_of('00' * 8))}")
        dead: list[bytes] = []
        for inputs in applier.catalog.of_manifest(manifest):
            if len(own := scanned[prefixes == np.void(prefix_of(inputs.state.keyspace.state))]):
                values = join_bytes(applier.store.get(own.tolist()))
                dead += own[values.valid & inputs.state.dead(values, head.horizon_ms)].tolist()
        if dead:
            applier.store.write(((key, b"") for key in dead), head.expected())
    time.sleep(_REST_S)  # Lets waiting writers have the lock.
    applier.pause()
    return len(dead)
