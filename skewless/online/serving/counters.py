"""Counts what requests were served, cheaply enough for the request path."""

import threading
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from skewless.online.serving.lookup import LookupResult
from skewless.pipelines.specs import Scene

_NULLS_EVERY = 16  # Nulls are counted in one request of this many, as that takes a call for each feature.


class RequestCounters:
    """Counts hits, nulls, capped values, failures and wins. Threads may share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._capped: Counter[str] = Counter()
        self._failures = Counter(degraded=0, unavailable=0)
        self._wins = Counter(matched=0, values_gone=0)
        self._served: Counter[str] = Counter()
        self._groups: dict[str, Counter[str]] = defaultdict(
            lambda: Counter(keys=0, hits=0, values=0, nulls=0)
        )

    def served(self, scene: Scene, result: LookupResult) -> None:
        with self._lock:
            if result.capped:
                self._capped += result.capped
            for group, hits in result.hits.items():
                counts = self._groups[group]
                counts["keys"] += len(hits)
                counts["hits"] += int(np.count_nonzero(hits))
            if self._served[scene.name] % _NULLS_EVERY == 0:
                self._count_nulls(scene, result)
            self._served[scene.name] += 1

    def failed(self, *, degraded: bool) -> None:
        with self._lock:
            self._failures["degraded" if degraded else "unavailable"] += 1

    def won(self, *, has_values: bool) -> None:
        with self._lock:
            self._wins["matched" if has_values else "values_gone"] += 1

    def stats(self) -> dict[str, Any]:
        with self._lock:
            groups = {name: dict(counts) for name, counts in self._groups.items()}
            outcomes = {"requests": dict(self._failures), "wins": dict(self._wins)}
            return {"capped": dict(self._capped), **outcomes, "groups": groups}

    def _count_nulls(self, scene: Scene, result: LookupResult) -> None:
        for read in scene.reads:
            valid = np.concatenate([result.columns[name].valid for name in read.features])
            self._groups[read.group.name].update(values=len(valid), nulls=int(np.count_nonzero(~valid)))
