"""Writes a week of made-up ad events to FOLDER/events.jsonl. Usage: python generate.py FOLDER"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

START_MS = 1_740_787_200_000  # 2025-03-01 00:00 UTC
HOUR_MS = 3_600_000
WEEK_MS = 168 * HOUR_MS
ADS = range(1, 41)
REQUESTS = 1_000

Event = dict[str, Any]


def catalog(rng: random.Random) -> Iterator[Event]:
    for ad in ADS:
        genre = rng.choice(["games", "finance", "travel", "shopping"])
        yield {"type": "ad", "ts": START_MS, "ad": ad, "genre": genre, "status": "live"}
        if ad % 10 == 0:
            yield {"type": "ad", "ts": START_MS + rng.randrange(WEEK_MS), "ad": ad, "status": "gone"}


def visit(rng: random.Random, request: int) -> Iterator[Event]:
    """A view of three ads, and whatever the user then did."""
    user, time_ms = rng.randrange(150), START_MS + rng.randrange(WEEK_MS)
    ctx = {"rid": f"r{request}", "user": f"u{user}", "os": ["android", "ios"][user % 2]}
    ads = rng.sample(ADS, 3)
    bids = [round(rng.uniform(0.1, 2), 2) for _ in ads]
    yield from sent(rng, {"type": "view", "ts": time_ms, "ctx": ctx, "ads": ads, "bids": bids})
    for ad in ads:
        if rng.random() < 0.05 + ad / 200:
            tap_ms = time_ms + rng.randrange(-2_000, 60_000)  # A phone's clock may run behind.
            yield from sent(rng, {"type": "tap", "ts": tap_ms, "ctx": ctx, "ad": ad})
            if rng.random() < 0.3:
                install_ms = tap_ms + int(rng.expovariate(1 / (12 * HOUR_MS)))
                price = rng.choice([0, 0.99, 4.99])
                yield {"type": "install", "ts": install_ms, "user": ctx["user"], "ad": ad, "price": price}


def sent(rng: random.Random, event: Event) -> Iterator[Event]:
    """An event as the collector got it from a phone: a little late, and now and then twice."""
    event_id = f"{rng.getrandbits(64):016x}"
    for _ in range(2 if rng.random() < 0.02 else 1):
        yield {**event, "event_id": event_id, "received": event["ts"] + rng.randrange(2_000, 30_000)}


def main(folder: Path) -> None:
    rng = random.Random(0)
    events = [*catalog(rng), *(event for request in range(REQUESTS) for event in visit(rng, request))]
    events.sort(key=lambda event: event.get("received", event["ts"]))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
