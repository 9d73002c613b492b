"""How often a gap planted in a label source is found, and how often healthy traffic is taken to have one."""

from typing import NamedTuple

import numpy as np

from skewless.pipelines.jit.decorators import Ints
from skewless.pipelines.joins.completeness.activity import MINUTE_MS, Activity
from skewless.pipelines.joins.completeness.gaps import Gap, gaps_in_labels
from skewless.pipelines.joins.completeness.trickles import without_trickle
from skewless.pipelines.specs.definitions import DAY_MS

HOUR_MS = 60 * MINUTE_MS
RUNS, DAYS, IMPRESSIONS_A_DAY = 20, 14, 20_000


class Shape(NamedTuple):
    """`night_rate` is the label's rate at midnight as a share of that at noon, or None if the shop shuts.

    A source that is silent every night looks like one that loses those hours. Its nights count as false gaps.
    """

    night_traffic: float = 0.1
    night_rate: float | None = 1.0
    delay_ms: int = 5 * MINUTE_MS
    burst: int = 1
    daily_spread: float = 0.0
    window_ms: int = HOUR_MS


SHAPES = {
    "steady": Shape(),
    "quiet nights": Shape(night_rate=0.2),
    "shut at night": Shape(night_traffic=0.5, night_rate=None),
    "bursts of 10": Shape(burst=10),
    "uneven days": Shape(daily_spread=0.5),
    "slow conversions": Shape(delay_ms=3 * DAY_MS, window_ms=7 * DAY_MS),
}


def traffic(rng: np.random.Generator, shape: Shape, events_a_day: int) -> tuple[Ints, Ints]:
    """The times of the impressions and of the label events. A burst lasts 20 minutes."""
    shown = rng.integers(0, DAYS * DAY_MS, 2 * DAYS * IMPRESSIONS_A_DAY)
    daylight = (1 - np.cos(2 * np.pi * shown / DAY_MS)) / 2
    is_kept = rng.random(len(shown)) < shape.night_traffic + (1 - shape.night_traffic) * daylight
    shown, daylight = shown[is_kept], daylight[is_kept]
    is_open = (shown % DAY_MS > 7 * HOUR_MS) & (shown % DAY_MS < 22 * HOUR_MS)
    rates = is_open if shape.night_rate is None else shape.night_rate + (1 - shape.night_rate) * daylight
    rates = rates * np.exp(shape.daily_spread * rng.normal(size=DAYS))[shown // DAY_MS]
    causes = shown[rng.random(len(shown)) < rates / rates.sum() * events_a_day * DAYS / shape.burst]
    events = np.repeat(causes + rng.integers(0, shape.delay_ms, len(causes)), shape.burst)
    return shown, events + rng.integers(0, 20 * MINUTE_MS, len(events)) * (shape.burst > 1)


def one_run(seed: int, shape: Shape, events_a_day: int) -> tuple[bool, bool, int]:
    """Whether a missing daytime hour and a missing day are found, and the false gaps with nothing missing."""
    rng = np.random.default_rng(seed)
    shown_ms, events = traffic(rng, shape, events_a_day)
    shown = Activity.at(shown_ms)

    def gaps(kept: Ints) -> list[Gap]:
        source = without_trickle(Activity.at(kept), shown)
        return gaps_in_labels(source, shown, shape.window_ms)

    def is_found(start_ms: int, length_ms: int) -> bool:
        kept = events[(events < start_ms) | (events >= start_ms + length_ms)]
        return any(gap.after_ms < start_ms and gap.before_ms >= start_ms + length_ms for gap in gaps(kept))

    day_ms = int(rng.integers(3, 12)) * DAY_MS
    hour_ms = day_ms + int(rng.integers(9, 20)) * HOUR_MS
    return is_found(hour_ms, HOUR_MS), is_found(day_ms, DAY_MS), len(gaps(events))


def main() -> None:
    print(f"In {RUNS} runs of {DAYS} days:\n")
    print("| Traffic | Label events a day | Missing hour found | Missing day found | False gaps |")
    print("|---|--:|--:|--:|--:|")
    for name, shape in SHAPES.items():
        for events_a_day in (3, 10, 30, 300, 1000, 5000):
            hours, days, false = np.sum([one_run(seed, shape, events_a_day) for seed in range(RUNS)], axis=0)
            print(f"| {name} | {events_a_day:,} | {hours} | {days} | {false} |")


if __name__ == "__main__":
    main()
