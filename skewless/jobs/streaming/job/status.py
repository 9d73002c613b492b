"""Holds a running job's counts and progress, for its metrics and its summary."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from skewless.jobs.streaming.job.silent_sources import AwaitedSource
from skewless.pipelines.joins.live.dataflow import NEVER_MS


def count_path(name: str) -> list[str]:
    """Splits a count's dotted name. The name of a source or a label in it may have dots of its own."""
    family, _, rest = name.partition(".")
    return [family, *rest.rsplit(".", 1 if family == "labels" else 0)] if rest else [family]


@dataclass
class JobStatus:
    """A job's `counts`, by dotted name, and its `lag`: unread messages by partition, or bytes by file."""

    counts: Counter[str] = field(default_factory=Counter)
    lag: dict[str, int] = field(default_factory=dict)
    watermark_ms: int = NEVER_MS
    plan: str = ""
    awaited_sources: list[AwaitedSource] = field(default_factory=list)

    def nested_counts(self) -> dict[str, Any]:
        nested: dict[str, Any] = {}
        for name, count in sorted(self.counts.items()):
            *parents, last = count_path(name)
            level = nested
            for parent in parents:
                level = level.setdefault(parent, {})
            level[last] = count
        return nested

    def ingest_summary(self) -> dict[str, Any]:
        counts = self.nested_counts()
        read, applied = counts.pop("rows", {}), counts.pop("applied", {})
        sources = {name: {"read": count, "applied": applied.get(name, 0)} for name, count in read.items()}
        return {"plan": self.plan, "messages": 0, "sources": sources, "bad_rows": {}, **counts}

    def samples_summary(self) -> dict[str, Any]:
        """Returns the counts since the join began. Impressions that it still holds count as pending."""
        empty = {"plan": self.plan, "impressions": 0, "samples": 0, "written": 0, "verified": 0}
        summary = {**empty, "left_out": {}, "labels": {}, "late": {}, "bad_rows": {}, **self.nested_counts()}
        if pending := summary["impressions"] - summary["samples"] - sum(summary["left_out"].values()):
            summary["left_out"]["pending"] = pending
        summary["held_by"] = [source.name for source in self.awaited_sources if source.holds_join]
        return {**summary, "watermark_ms": None if self.watermark_ms == NEVER_MS else self.watermark_ms}
