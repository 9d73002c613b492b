"""Puts the product on a simulated machine. Its own code is unchanged: what it calls is replaced."""

import atexit
import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace

from pytest import MonkeyPatch

from skewless.online.commit_log import archive
from skewless.online.ingest import apply, bulk_load, commit, state_catalog
from skewless.online.ingest.maintenance import building
from skewless.online.lifecycle import open_state
from skewless.online.serving import reads, runtime
from skewless.online.stage_logs import segment_files
from skewless.online.stage_logs.writer import StageLog
from skewless.online.state import clocks, folder
from skewless.online.state.background import Background
from skewless.online.stores import sliced_writes
from tests.simulation.machine import Machine
from tests.simulation.stores import FaultyStore, StoreHistory
from tests.simulation.system_calls import SystemCalls


def install(
    patch: MonkeyPatch, machine: Machine, meanwhile: Callable[[float], None], true_ms: Callable[[], int]
) -> None:
    _replace_time_and_chance(patch, machine)
    patch.setattr(clocks, "file_system_ms", lambda _: true_ms())
    _replace_threads(patch, machine)
    _replace_stores(patch, machine, meanwhile)
    _shrink_limits(patch, machine)
    _reuse_compiled_plans(patch)
    SystemCalls(machine).install(patch)


def _replace_time_and_chance(patch: MonkeyPatch, machine: Machine) -> None:
    rng = machine.rng
    stand_ins = {
        time: SimpleNamespace(
            monotonic=lambda: machine.now_s,
            time=lambda: machine.now_s,
            time_ns=lambda: int(machine.now_s * 1e9),
            sleep=machine.sleep,
        ),
        secrets: SimpleNamespace(
            token_bytes=rng.randbytes,
            token_hex=lambda size: rng.randbytes(size).hex(),
            randbits=rng.getrandbits,
        ),
        atexit: SimpleNamespace(register=lambda _: None, unregister=lambda _: None),
    }
    for module in [module for name, module in sys.modules.items() if name.startswith("skewless.online.")]:
        for real, stand_in in stand_ins.items():
            if vars(module).get(real.__name__) is real:
                patch.setattr(module, real.__name__, stand_in)


def _replace_threads(patch: MonkeyPatch, machine: Machine) -> None:
    def repeat(_, name: str, chore: Callable[[], object], every_s: float) -> None:
        machine.running[-1].chores[name] = chore

    patch.setattr(Background, "repeat", repeat)
    patch.setattr(Background, "sleep", lambda *_: None)
    patch.setattr(StageLog, "_run", lambda _: None)  # It only calls `flush`, which the workload does.


def _replace_stores(patch: MonkeyPatch, machine: Machine, meanwhile: Callable[[float], None]) -> None:
    histories = defaultdict(partial(StoreHistory, machine))  # A folder that is lost comes back as another.
    open_store = open_state.open_store

    def opened(folder, url) -> FaultyStore:
        store = open_store(folder, url)
        machine.running[-1].handles.insert(0, store)
        return FaultyStore(store, machine, histories[folder.secret], meanwhile)

    def lose_writes() -> None:
        for history in histories.values():
            history.is_to_go_back = machine.rng.random() < 0.7

    patch.setattr(open_state, "open_store", opened)
    machine.after_power_cut = lose_writes


def _shrink_limits(patch: MonkeyPatch, machine: Machine) -> None:
    """So that a few dozen rows fill segments, and are written in slices."""
    choice = machine.rng.choice
    patch.setattr(open_state, "Archive", partial(open_state.Archive, segment_bytes=choice([900, 4000])))
    patch.setattr(segment_files, "SEGMENT_BYTES", choice([1500, 1 << 20]))
    patch.setattr(commit, "_MAX_PREMERGED_ROWS", choice([3, 1000]))
    patch.setattr(apply, "_KEYS_PER_WRITE", choice([8, 1000]))
    patch.setattr(sliced_writes, "SLICE_KEYS", 6)
    patch.setattr(archive, "_CHUNK_ROWS", choice([2, 1000]))
    patch.setattr(bulk_load, "ROWS_PER_COMMIT", choice([3, 1000]))
    patch.setattr(building, "SLICE_KEYS", 12)
    patch.setattr(runtime, "_ROW_CACHE_BYTES", 4 << 20)  # A killed server's stays until it is collected.


def _reuse_compiled_plans(patch: MonkeyPatch) -> None:
    """These depend on the plan alone, and would take most of a seed's time at every opening."""
    for module, name, cached in _COMPILED:
        patch.setattr(module, name, cached)


def _by_identity(function: Callable) -> Callable:
    results = {}

    def cached(argument):
        if id(argument) not in results:
            results[id(argument)] = argument, function(argument)
        return results[id(argument)][1]

    return cached


_COMPILED = [
    (folder, "plan_from_json", cache(folder.plan_from_json)),
    (
        state_catalog,
        "states_of",
        _by_identity(lambda plan, states_of=state_catalog.states_of: list(states_of(plan))),
    ),
    *(
        (module, name, _by_identity(getattr(module, name)))
        for module, name in [
            (folder, "plan_to_json"),
            (open_state, "state_fingerprint"),
            (reads, "GroupState"),
        ]
    ),
]
