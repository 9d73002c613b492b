"""Times Skewless against a peer.

A benchmark is a function `(folder, scale)` that yields contests. Each is measured before the next is
asked for, so a benchmark can hold a store open around its `yield`. One that measures something else than
the time of a call, such as a percentile or a size, yields its own results.
"""

import gc
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import yaml

import skewless
from skewless.feature_defs.plan.records import Plan

KEYED_EVENTS = {
    "kind": "events",
    "time": {"column": "t", "unit": "ms"},
    "columns": {"k": "int64", "v": "float64"},
}


class Timed(NamedTuple):
    """What a side returns if it runs in another process, and so times itself."""

    answer: Any
    seconds: float


@dataclass(frozen=True)
class Contest:
    """`peers` are the ways to write the peer's side. `check` raises if our answer and a peer's differ.

    One run of either side does the task `tasks_per_run` times. `target` is the greatest ratio aimed at.
    """

    task: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]
    tasks_per_run: int = 1
    target: float | None = None


@dataclass(frozen=True)
class Result:
    """The seconds that the task took in each round, or with `in_bytes`, the bytes."""

    task: str
    peer: str
    ours_s: tuple[float, ...]
    peer_s: tuple[float, ...]
    target: float | None = None
    in_bytes: bool = False

    @property
    def ratios(self) -> list[float]:
        return [ours / peer for ours, peer in zip(self.ours_s, self.peer_s, strict=True)]

    @property
    def ratio(self) -> float:
        return median(self.ratios)


def measure(contest: Contest | Result, rounds: int) -> Result:
    """Warm and check every side, then take turns with the fastest peer, so that both meet the same noise."""
    if isinstance(contest, Result):
        return contest
    answer = _timed(contest.ours).answer
    for run in contest.peers.values():
        contest.check(answer, _timed(run).answer)
    peer, *others = contest.peers
    if others:
        peer = min(contest.peers, key=lambda name: _timed(contest.peers[name]).seconds)
    sides = (contest.ours, contest.peers[peer])
    timings = [[_timed(run).seconds / contest.tasks_per_run for run in sides] for _ in range(rounds)]
    return Result(contest.task, peer, *zip(*timings, strict=True), contest.target)


def _timed(run: Callable[[], Any]) -> Timed:
    gc.collect()
    start = time.perf_counter()
    answer = run()
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - start)


def scaled(size: int, scale: float) -> int:
    return max(1, round(size * scale))


def load_project(folder: Path, definitions: dict) -> Plan:
    (folder / "skewless.yaml").write_text(yaml.safe_dump(definitions, sort_keys=False))
    return skewless.load(folder)
