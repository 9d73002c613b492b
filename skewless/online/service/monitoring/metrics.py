"""Prometheus metrics. Each worker's series carry its number, so that a restart resets only its own."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from skewless.prometheus import heading, sample_line

Sample = tuple[str, dict[str, str], float]
_Series = tuple[str, str, str]

_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_LATENCY = "request_seconds"

FAMILIES = {
    "ready": "1 if the worker is warm, its store answers and its logs can be written, else 0",
    "plan_info": "1 for each plan that is served",
    "requests_total": "Requests under /v1, by route, scene or source, and status",
    _LATENCY: "Time from a request's arrival to its answer, by route and scene or source",
    "pending_requests": "Requests that are running or waiting, by lane",
    "degraded_requests_total": "Requests that were answered with empty values",
    "group_keys_total": "Keys looked up, by group",
    "group_hits_total": "Keys that had state, by group",
    "group_values_total": "Values read in a sample of requests, by group",
    "group_nulls_total": "Those of the sampled values that were null, by group",
    "capped_values_total": "Values that were null for being past their cap, by feature",
    "source_event_age_seconds": "Age of the newest event in the store, by source",
    "source_commit_age_seconds": "Time since the last commit, by source",
    "bad_rows_total": "Pushed rows that went to the quarantine, by source",
    "store_commit": "The last commit that the worker sees, by kind of store and role",
    "store_staleness_seconds": "How far the worker's view of the store may lag",
    "wins_total": "Wins, by outcome",
    "log_backlog_bytes": "Stage log records not yet written",
    "log_records_total": "Stage log records, by outcome: written, dropped or failed",
    "model_info": "1 for the model that ranks, by scene and model id",
    "model_refusals_total": "Model files that were refused, by scene",
    "resident_memory_bytes": "The worker's resident memory, on Linux",
}


class RequestCounts:
    """Touched only on the event loop."""

    def __init__(self) -> None:
        self._statuses: Counter[tuple[str, str, str, int]] = Counter()
        self._buckets: dict[_Series, list[int]] = defaultdict(lambda: [0] * (len(_BUCKETS_S) + 1))
        self._sums_s: dict[_Series, float] = defaultdict(float)

    def add(self, route: str, kind: str, name: str, status: int, elapsed_s: float) -> None:
        self._statuses[route, kind, name, status] += 1
        self._buckets[route, kind, name][bisect_left(_BUCKETS_S, elapsed_s)] += 1
        self._sums_s[route, kind, name] += elapsed_s

    def samples(self) -> Iterator[Sample]:
        for (route, kind, name, status), count in self._statuses.items():
            yield "requests_total", {"route": route, kind: name, "status": str(status)}, count
        for (route, kind, name), counts in self._buckets.items():
            labels = {"route": route, kind: name}
            for bound, count in zip([*map(str, _BUCKETS_S), "+Inf"], accumulate(counts), strict=True):
                yield f"{_LATENCY}_bucket", {**labels, "le": bound}, count
            yield f"{_LATENCY}_sum", labels, self._sums_s[route, kind, name]
            yield f"{_LATENCY}_count", labels, sum(counts)


def runtime_samples(fingerprint: str, stats: Mapping[str, Any]) -> Iterator[Sample]:
    for name, labels, value in (*_store_samples(stats), *_serving_samples(stats), ("plan_info", {}, 1)):
        if value is not None:
            yield name, {"plan": fingerprint, **labels}, value


def model_samples(fingerprint: str, models: Mapping[str, Mapping[str, Any]]) -> Iterator[Sample]:
    for scene, stats in models.items():
        labels = {"plan": fingerprint, "scene": scene}
        yield "model_refusals_total", labels, stats["refusals"]
        if stats["id"]:
            yield "model_info", {**labels, "model": stats["id"]}, 1


def memory_samples() -> Iterator[Sample]:
    if (status := Path("/proc/self/status")).exists():
        kibibytes = status.read_bytes().partition(b"VmRSS:")[2].split()[0]
        yield "resident_memory_bytes", {}, int(kibibytes) << 10


def exposition(by_worker: Mapping[int, Iterable[Sample] | None]) -> str:
    """A worker that did not answer is not ready, and has no other series."""
    lines = defaultdict(list)
    for worker, samples in by_worker.items():
        for name, labels, value in samples or [("ready", {}, 0)]:
            family = _LATENCY if name.startswith(_LATENCY) else name
            lines[family].append(sample_line(f"skewless_{name}", {**labels, "worker": str(worker)}, value))
    return "".join(_heading(family) + "".join(lines[family]) for family in FAMILIES)


def _heading(family: str) -> str:
    kind = "histogram" if family == _LATENCY else None
    return heading(f"skewless_{family}", f"{FAMILIES[family]}.", kind=kind)


def _store_samples(stats: Mapping[str, Any]) -> Iterator[Sample]:
    store, now_s = stats["store"], time.time()
    yield "store_commit", {"kind": store["kind"], "role": store["role"]}, store["commit"]
    yield "store_staleness_seconds", {}, store["staleness_ms"] / 1000
    for source, times in stats["sources"].items():
        for name, key in (("event", "newest_event_ms"), ("commit", "committed_ms")):
            if times[key] is not None:
                yield f"source_{name}_age_seconds", {"source": source}, max(now_s - times[key] / 1000, 0)
    for source, count in stats["bad_rows"].items():
        yield "bad_rows_total", {"source": source}, count


def _serving_samples(stats: Mapping[str, Any]) -> Iterator[Sample]:
    for group, counts in stats["groups"].items():
        for name in ("keys", "hits", "values", "nulls"):
            yield f"group_{name}_total", {"group": group}, counts[name]
    for feature, count in stats["capped"].items():
        yield "capped_values_total", {"feature": feature}, count
    for outcome in ("matched", "values_gone"):
        yield "wins_total", {"outcome": outcome}, stats["wins"][outcome]
    for outcome in ("written", "dropped", "failed"):
        yield "log_records_total", {"outcome": outcome}, stats[f"records_{outcome}"]
    yield "degraded_requests_total", {}, stats["requests"]["degraded"]
    yield "log_backlog_bytes", {}, stats["bytes_buffered"]
