"""A simulated feed. A visit has a mood of its own, which shows in its clicks as the user scrolls."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

START_MS = 1_700_000_000_000
SPAN_MS = 3 * 86_400_000
ITEMS, CATEGORIES, PAGE_SIZE, PAGES_PER_VISIT, VISITS_PER_USER = 200, 5, 10, 2, 10
PAGE_MS, CLICK_MS = 120_000, 2_000


def write_traffic(folder: Path, seed: int, visits: int, scroll_ms: int) -> None:
    """A page is one request. Its items come into view one after another, `scroll_ms` apart."""
    rng, users, pages = (
        np.random.default_rng(seed),
        max(visits // VISITS_PER_USER, 1),
        visits * PAGES_PER_VISIT,
    )
    page = np.arange(pages).repeat(PAGE_SIZE)
    visit = page // PAGES_PER_VISIT
    user = rng.integers(users, size=visits)[visit]
    item = rng.random((pages, ITEMS)).argsort(axis=1)[:, :PAGE_SIZE].ravel()
    category = item % CATEGORIES
    logit = (
        -2.0
        + rng.normal(0, 0.7, ITEMS)[item]  # How good the item is.
        + rng.normal(0, 0.7, (users, CATEGORIES))[user, category]  # The user's lasting taste.
        + rng.normal(0, 0.7, visits)[visit]  # How keen the user is on this visit.
        + 1.5 * (rng.integers(CATEGORIES, size=visits)[visit] == category)  # What the user came for.
    )
    clicked = rng.random(len(logit)) < 1 / (1 + np.exp(-logit))
    request_ms = START_MS + rng.integers(SPAN_MS, size=visits)[visit] + page % PAGES_PER_VISIT * PAGE_MS
    shown_ms = request_ms + np.tile(np.arange(PAGE_SIZE), pages) * scroll_ms

    rows = {"request_id": page.astype(str), "user_id": user, "item_id": item, "category": category}
    folder.mkdir(parents=True)
    pq.write_table(pa.table({**rows, "request_time": request_ms}), folder / "requests.parquet")
    pq.write_table(pa.table({**rows, "ts": shown_ms}), folder / "shows.parquet")
    pq.write_table(pa.table({**rows, "ts": shown_ms + CLICK_MS}).filter(clicked), folder / "clicks.parquet")
