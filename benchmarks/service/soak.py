"""The workers' memory under steady requests, wins and events."""

import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

import skewless
from benchmarks.harness import load_project, scaled
from benchmarks.request import CANDIDATES, DEFINITIONS, FEATURES
from benchmarks.service.servers import skewless_service
from benchmarks.tables import machine

_ITEMS = 5000
_CALLERS = 8
_READINGS = 10


def soak(folder: Path, scale: float, per_s: float, rows_per_s: int) -> str:
    seconds = scaled(600, scale)
    load_project(folder, DEFINITIONS)
    with skewless_service(folder, workers=2) as url, ThreadPoolExecutor(_CALLERS + 1) as threads:
        with skewless.Client(url) as client:
            client.ingest("items", _items(np.arange(_ITEMS), np.random.default_rng(0)))
        start_s = time.monotonic()
        end_s = start_s + seconds
        callers = [threads.submit(_call, url, seed, end_s, _CALLERS / per_s) for seed in range(_CALLERS)]
        pushing = threads.submit(_push, url, end_s, rows_per_s)
        lines = ["| Seconds | Resident, both workers | Of which pending wins |", "|--:|--:|--:|"]
        for elapsed_s in np.linspace(0, seconds, _READINGS + 1)[1:]:
            time.sleep(max(0, start_s + elapsed_s - time.monotonic()))
            resident, pending = _totals(url, "resident_memory_bytes", "pending_win_bytes")
            lines.append(f"| {elapsed_s:.0f} | {resident / 2**20:.0f} MiB | {pending / 2**20:.0f} MiB |")
        served, refused = np.sum([caller.result() for caller in callers], axis=0)
        pushed = pushing.result()
    totals = f"{served:,} requests ({served / seconds:.0f} a second), {refused:,} refused"
    return "\n".join([*lines, "", f"{totals}, and {pushed:,} rows pushed, on {machine()}."])


def _call(url: str, seed: int, end_s: float, interval_s: float) -> tuple[int, int]:
    """One request in ten never gets its win."""
    rng, served, refused = np.random.default_rng(seed), 0, 0
    with skewless.Client(url) as client:
        for due_s in np.arange(time.monotonic(), end_s, interval_s):
            if time.monotonic() > end_s:
                break
            time.sleep(max(0, due_s - time.monotonic()))
            try:
                answer = client.tensors("s", {"user": "u1"}, {"item": rng.integers(_ITEMS, size=CANDIDATES)})
                if rng.random() < 0.9:
                    client.won(answer, np.arange(10))
                served += 1
            except skewless.ServiceError as error:
                if error.status not in (429, 503):
                    raise
                refused += 1
    return served, refused


def _push(url: str, end_s: float, rows_per_s: int) -> int:
    rng, pushed = np.random.default_rng(1), 0
    with skewless.Client(url) as client:
        while rows_per_s and time.monotonic() < end_s:
            pushed += client.ingest("items", _items(rng.choice(_ITEMS, rows_per_s, replace=False), rng))
            time.sleep(1)
    return pushed


def _items(ids: np.ndarray, rng: np.random.Generator) -> pa.Table:
    return pa.table({"item": ids, **{name: rng.normal(size=len(ids)) for name in FEATURES}})


def _totals(url: str, *metrics: str) -> list[float]:
    with urllib.request.urlopen(f"{url}/metrics") as response:
        text = response.read().decode()
    return [
        sum(map(float, re.findall(rf"^skewless_{name}\S* (\S+)", text, re.MULTILINE))) for name in metrics
    ]
