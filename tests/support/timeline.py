"""Rows and requests in the order that a live system would meet them, played through `skewless.Online`."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from skewless.pipelines.intake.source_intake import source_rows

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Clock:
    now_ms: int = 0

    def __call__(self) -> int:
        return self.now_ms


@dataclass(frozen=True)
class Batch:
    """Raw rows of one source, all of which have arrived by `time_ms`."""

    time_ms: int
    source: str
    rows: list[dict]


@dataclass(frozen=True)
class Call:
    """One request: its rows by their place among all rows."""

    time_ms: int
    request_id: str
    rows: dict[int, dict]


def to_ms(time: int | str | datetime) -> int:
    if isinstance(time, int):
        return time
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


def batches_at_arrival(plan, data: dict[str, list[dict]]) -> list[Batch]:
    """Each raw row alone, at its declared arrival. A row that its source's `where` drops comes first.

    Where the source allows bad rows they are left out, as the quarantine would leave them out.
    """
    batches = []
    for name, rows in data.items():
        allowed_share = 1.0 if plan.locations[name].max_bad_rows else 0.0
        for row in rows:
            intake = source_rows(plan.source(name), [row], max_bad_rows=allowed_share)
            if not intake.bad:
                batches.append(Batch(int(min(intake.rows.arrival_ms, default=0)), name, [row]))
    return batches


def timeline(batches: list[Batch], rows: list[dict]) -> list[Batch | Call]:
    """Batches go ahead of requests at the same time. Rows with one id and one time are one request."""
    requests = defaultdict(dict)
    for place, row in enumerate(rows):
        requests[to_ms(row["request_time"]), row.get("request_id", f"row-{place}")][place] = row
    calls = [Call(time_ms, request_id, members) for (time_ms, request_id), members in requests.items()]
    return sorted([*batches, *calls], key=lambda step: step.time_ms)


def play(online, clock: Clock, scene, steps: list[Batch | Call]) -> dict[int, pa.Table]:
    """What was served for each row, by its place."""
    served = {}
    for step in steps:
        clock.now_ms = max(step.time_ms, 0)  # The rows of a timeless table arrive at the dawn of time.
        if isinstance(step, Batch):
            online.ingest(step.source, step.rows)
        else:
            features = _serve(online, scene, step)
            served |= {place: features.slice(index, 1) for index, place in enumerate(step.rows)}
    return served


def in_row_order(served: dict[int, pa.Table]) -> pa.Table:
    return pa.concat_tables(served[place] for place in sorted(served))


def _serve(online, scene, call: Call) -> pa.Table:
    rows = list(call.rows.values())
    request = {name: rows[0][name] for name in scene.request}
    candidates = {name: [row[name] for row in rows] for name in scene.candidate}
    served = online.request(scene.name, request, candidates or None, request_id=call.request_id)
    if winners := [index for index, row in enumerate(rows) if row.get("won", True)]:
        values = {name: [rows[index][name] for index in winners] for name in scene.win}
        online.won(served, winners, values=values)
    return served.to_arrow()
