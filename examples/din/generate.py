"""Writes a week of made-up shop traffic to FOLDER. Usage: python generate.py FOLDER"""

import json
import random
import sys
from pathlib import Path
from typing import Any

START_MS = 1_740_787_200_000  # 2025-03-01 00:00 UTC
WEEK_MS = 7 * 86_400_000
CATEGORIES = ["audio", "beauty", "books", "garden", "shoes", "toys"]
ITEMS = 200
USERS = 60
REQUESTS = 600

Row = dict[str, Any]


def item(rng: random.Random, item_id: int) -> Row:
    return {
        "item_id": item_id,
        "category": rng.choice(CATEGORIES),
        "brand": f"brand-{rng.randrange(25)}",
        "price": round(rng.lognormvariate(3.5, 1), 2),
    }


def visit(rng: random.Random, request: int, items: list[Row]) -> tuple[list[Row], list[Row]]:
    """Six items shown, and the clicks on them. Each user has a favourite category."""
    user, time_ms = rng.randrange(USERS), START_MS + rng.randrange(WEEK_MS)
    shows, clicks = [], []
    for position, shown in enumerate(rng.sample(items, 6), 1):
        who = {"request_id": f"r{request}", "user_id": user, "item_id": shown["item_id"]}
        shows.append({**who, "ts": time_ms, "device": ["android", "ios"][user % 2], "position": position})
        if rng.random() < (0.6 if shown["category"] == CATEGORIES[user % len(CATEGORIES)] else 0.1):
            clicks.append({**who, **shown, "ts": time_ms + rng.randrange(1_000, 120_000)})
    return shows, clicks


def main(folder: Path) -> None:
    rng = random.Random(0)
    items = [item(rng, item_id) for item_id in range(ITEMS)]
    visits = [visit(rng, request, items) for request in range(REQUESTS)]
    files = {
        "items": items,
        "shows": [row for shows, _ in visits for row in shows],
        "clicks": [row for _, clicks in visits for row in clicks],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
