"""Load from wrk."""

import json
import subprocess
import timeit
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

_SCRIPT = Path(__file__).with_name("bodies.lua")


class Target(NamedTuple):
    name: str
    url: str
    bodies: list[dict]
    accept: str = "application/json"


class Load(NamedTuple):
    per_s: float
    p50_ms: float
    p99_ms: float


def first_answer(target: Target) -> Any:
    request = urllib.request.Request(
        target.url, json.dumps(target.bodies[0]).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def best_seconds(target: Target) -> float:
    """The quickest of a few requests, one at a time."""
    return min(timeit.repeat(lambda: first_answer(target), number=1, repeat=8))


def run_load(target: Target, folder: Path, seconds: int, connections: int) -> Load:
    """Each connection sends its next request as soon as it has an answer. Any refusal stops the run."""
    bodies = folder / "bodies.jsonl"
    bodies.write_text("".join(f"{json.dumps(body)}\n" for body in target.bodies))
    options = f"--threads 1 --connections {connections} --duration {seconds}s --timeout 60s".split()
    command = ["wrk", *options, "--script", str(_SCRIPT), target.url, "--", str(bodies), target.accept]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    requests, errors, duration_us, p50_us, p99_us = map(float, printed.splitlines()[-1].split())
    first_answer(target)  # Waits out the requests still under way, which would slow the next side.
    if errors:
        raise RuntimeError(f"{target.name} failed under load:\n{printed}")
    # Those count as done, or a short run would be unfair to a slow server.
    return Load((requests + connections) / duration_us * 1e6, p50_us / 1000, p99_us / 1000)
