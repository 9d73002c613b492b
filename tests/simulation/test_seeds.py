"""The quick set: some seeds as they come, and then one aimed at each target that those have missed."""

import re

import pytest

from tests.simulation.machine import CRASHES, FULL_DISK, TIME_OUT

pytestmark = pytest.mark.slow

LEAST_SEEDS, MOST_SEEDS = 80, 1000

APPENDED = ["state/archive/*.commits", "state/logs/*/*.log", "state/quarantine/ingest.jsonl"]
WRITES = [
    *(f"{call} {file}" for file in APPENDED for call in ("create", "write", "fsync")),
    *(f"fsync state/{file}.partial" for file in ("skewless-state.json", "secret", "plans/*.json")),
    "rocksdb write",
]
EVENTS = [
    *(f"{fault} at {place}" for fault in (*CRASHES, FULL_DISK) for place in WRITES),
    *(f"{TIME_OUT} at {store} {call}" for store in ("rocksdb", "redis") for call in ("read", "write")),
    *(
        f"{store} {loss}"
        for store in ("rocksdb", "redis")
        for loss in ("is emptied", "loses its last writes")
    ),
    *("store call lost", "store reply lost", "store reply late", "request degraded"),
    *("file torn", "file ends in zeros", "unsynced bytes lost", "unsynced bytes kept", "name lost"),
    *("message repeated", "message reordered", "stale consumer fenced", "calls overlap"),
    *("clock jumps back", "clock jumps forward", "keys expire", "rows retracted"),
    *("crashed batch kept", "crashed batch absent", "sample verified"),
    *("a wild clock is refused", "a slow clock is refused", "a win outlives the server of its request"),
    *(f"left out as {reason}" for reason in ("no_win", "too_early", "too_late", "duplicate", "pending")),
]


def test_every_fault_strikes_everywhere_and_no_promise_is_broken(simulator):
    def unseen():
        return [event for event in EVENTS if not simulator.counts[event] and event not in simulator.offered]

    for seed in range(MOST_SEEDS):
        if seed < LEAST_SEEDS or unseen():
            simulator.run(seed)
    for target in sorted(simulator.missed):
        if target in simulator.missed:
            simulator.run(simulator.offered[target], aim=target)

    assert simulator.missed == set()
    assert unseen() == []


@pytest.mark.parametrize("seed", range(4))
def test_a_seed_decides_all_that_happens(simulator, seed):
    def steps():
        lines = []
        simulator.run(seed, trace=lines.append)
        return [re.sub(r"refused: .*", "refused", line) for line in lines]  # A message may name the folder.

    assert steps() == steps()
