"""The service's Prometheus metrics.

Each worker lists its own samples, and the worker that is scraped joins them. Every series has the worker's
number as a label, so the restart of one worker resets only its own series.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client import Counter, Histogram, Metric, ProcessCollector, generate_latest

from skewless.online.service.api import Plans, Right, WorkQueue
from skewless.online.service.monitoring.readiness import Readiness

Sample = tuple[str, dict[str, str], float]
"""A metric's name without the prefix, its labels and its value."""

_PREFIX = "skewless_"
_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_LATENCY = "request_seconds"

# A family is a counter if its name ends in `_total`. The latency is a histogram, and the rest are gauges.
_FAMILIES = {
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


class WorkerMetrics:
    """Counts one worker's requests, and reads its other metrics when they are asked for."""

    def __init__(self, plans: Plans, readiness: Readiness, queues: Mapping[Right, WorkQueue]) -> None:
        self._plans, self._readiness, self._queues = plans, readiness, queues
        self._process = ProcessCollector(registry=None)
        self._requests, self._latency = {}, {}
        for kind in ("scene", "source"):  # The kind is the name of a label, so each has its own instruments.
            self._requests[kind] = Counter("requests", "", ["route", kind, "status"], registry=None)
            self._latency[kind] = Histogram(_LATENCY, "", ["route", kind], buckets=_BUCKETS_S, registry=None)

    def count_request(self, route: str, kind: str, name: str, status: int, elapsed_s: float) -> None:
        """Records a request to the scene or source `name`."""
        plan = self._plans.plan
        if name not in (plan.scenes if kind == "scene" else plan.sources):
            name = ""  # Otherwise callers could create any number of series.
        self._requests[kind].labels(route, name, status).inc()
        self._latency[kind].labels(route, name).observe(elapsed_s)

    def samples(self) -> list[Sample]:
        samples: list[Sample] = [("ready", {}, int(self._readiness.status() == "ready"))]
        for instrument in (*self._requests.values(), *self._latency.values()):
            (family,) = instrument.collect()
            samples += [sample[:3] for sample in family.samples if not sample.name.endswith("_created")]
        for family in self._process.collect():
            if family.name == "process_resident_memory_bytes":
                samples.append(("resident_memory_bytes", {}, family.samples[0].value))
        samples += [
            ("pending_requests", {"lane": name}, queue.pending) for name, queue in self._queues.items()
        ]
        for fingerprint, opened in self._plans.opened.items():
            stats, models = opened.runtime.stats(), opened.rankers.stats()
            own = [
                ("plan_info", {}, 1),
                *_store_samples(stats),
                *_serving_samples(stats),
                *_model_samples(models),
            ]
            samples += [
                (name, {"plan": fingerprint, **labels}, v) for name, labels, v in own if v is not None
            ]
        return samples


class _Scrape(NamedTuple):
    """A Prometheus collector of every worker's samples. Those of a worker that did not answer are None."""

    by_worker: Mapping[int, Iterable[Sample] | None]

    def collect(self) -> Iterable[Metric]:
        families = {}
        for name, meaning in _FAMILIES.items():
            kind = "histogram" if name == _LATENCY else "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(_PREFIX + name.removesuffix("_total"), f"{meaning}.", kind)
        for worker, samples in self.by_worker.items():
            for name, labels, value in samples or [("ready", {}, 0)]:
                family = families[_LATENCY if name.startswith(_LATENCY) else name]
                family.add_sample(_PREFIX + name, {**labels, "worker": str(worker)}, value)
        return families.values()


def exposition(by_worker: Mapping[int, Iterable[Sample] | None]) -> bytes:
    """Returns the text for /metrics. A worker that did not answer has only `ready`, which is 0."""
    return generate_latest(_Scrape(by_worker))


def _model_samples(models: Mapping[str, Mapping[str, Any]]) -> Iterator[Sample]:
    for scene, stats in models.items():
        yield "model_refusals_total", {"scene": scene}, stats["refusals"]
        if stats["id"]:
            yield "model_info", {"scene": scene, "model": stats["id"]}, 1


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
