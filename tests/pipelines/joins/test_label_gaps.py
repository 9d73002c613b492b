"""Gaps planted in seeded traffic are found, and its natural silences are not taken for any."""

import numpy as np
import pytest

from skewless.pipelines.joins.completeness.activity import Activity
from skewless.pipelines.joins.completeness.gaps import gaps_in_impressions, gaps_in_labels
from skewless.pipelines.joins.completeness.shortfalls import Shortfall, concerned_by
from skewless.pipelines.joins.completeness.trickles import without_trickle

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
DAYS = 10


def traffic(seed, events_a_day, night_rate=1.0, delay=5 * MINUTE, burst=1):
    """Impressions that thin out at night, and their events. With a `night_rate` of 0 the shop is shut."""
    rng = np.random.default_rng(seed)
    shown = rng.integers(0, DAYS * DAY, DAYS * 12_000)
    shown = shown[rng.random(len(shown)) < 0.6 - 0.4 * np.cos(2 * np.pi * shown / DAY)]
    rates = np.where((shown % DAY > 7 * HOUR) & (shown % DAY < 22 * HOUR), 1, night_rate)
    causes = shown[rng.random(len(shown)) < rates / rates.sum() * events_a_day * DAYS / burst]
    events = np.repeat(causes + rng.integers(0, delay, len(causes)), burst)
    return shown, events + rng.integers(0, burst * MINUTE, len(events))


def gaps_in(events, shown, window=HOUR):
    shown = Activity.at(shown)
    return gaps_in_labels(without_trickle(Activity.at(events), shown), shown, window)


@pytest.mark.parametrize("events_a_day", [3, 30, 300, 3000])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        pytest.param({}, HOUR, id="steady"),
        pytest.param({"night_rate": 0.2}, HOUR, id="quiet nights"),
        pytest.param({"burst": 5}, HOUR, id="bursts"),
        pytest.param({"delay": 3 * DAY}, 7 * DAY, id="slow conversions"),
    ],
)
def test_natural_silences_are_no_gaps(events_a_day, shape, window):
    for seed in range(4):
        shown, events = traffic(seed, events_a_day, **shape)
        assert gaps_in(events, shown, window) == []


@pytest.mark.parametrize(("events_a_day", "nights"), [(3, 0), (30, 0), (300, DAYS), (3000, DAYS)])
def test_a_silence_every_night_is_a_gap_only_if_many_events_were_due(events_a_day, nights):
    for seed in range(4):
        shown, events = traffic(seed, events_a_day, night_rate=0)
        assert len(gaps_in(events, shown)) == nights


def test_impressions_may_stop_every_night_while_events_go_on():
    events, shown = traffic(0, 3000, night_rate=0)

    assert gaps_in_impressions(Activity.at(shown), Activity.at(events), HOUR) == []


@pytest.mark.parametrize("night_rate", [1, 0.2, 0])
@pytest.mark.parametrize("strays", [0, 0.01])
@pytest.mark.parametrize(
    ("events_a_day", "start", "length"),
    [(1500, 4 * DAY + 13 * HOUR, HOUR), (60, 4 * DAY, DAY), (1500, 0, DAY), (8, 3 * DAY, 4 * DAY)],
    ids=["an hour", "a day", "the first day", "days of a rare label"],
)
def test_a_missing_span_is_found(events_a_day, start, length, strays, night_rate):
    shown, events = traffic(1, events_a_day, night_rate)
    is_lost = (events >= start) & (events < start + length)
    is_lost &= np.random.default_rng(0).random(len(events)) >= strays * (events_a_day > 1000)

    # Where the shop shuts, its nights may be gaps of their own.
    [gap] = [
        gap
        for gap in gaps_in(events[~is_lost], shown)
        if night_rate or (gap.after_ms < start + length and gap.before_ms > start)
    ]

    assert gap.after_ms < events[is_lost].min() and events[is_lost].max() < gap.before_ms
    assert np.count_nonzero((events[~is_lost] > gap.after_ms) & (events[~is_lost] < gap.before_ms)) < 40


def test_gaps_do_not_hide_each_other():
    shown, events = traffic(2, 3000)
    hours = [24 * day + hour for day, hour in [(1, 9), (1, 12), (2, 9), (3, 15), (3, 17), (5, 20)]]
    is_lost = np.isin(events // HOUR, hours) | (events // DAY == 4)

    gaps = gaps_in(events[~is_lost], shown)

    assert [round(gap.after_ms / HOUR) for gap in gaps] == sorted([*hours, 96])


def test_activity_adds_up_in_any_batches():
    rng = np.random.default_rng(0)
    times = rng.integers(0, 3 * HOUR, 500)

    total = Activity.total(Activity.at(part) for part in np.split(times, [0, 7, 300]))

    minutes = [times[times // MINUTE == minute] for minute in sorted(set(times // MINUTE))]
    found = zip(total.first_ms, total.last_ms, total.rows, strict=True)
    assert list(found) == [(min(own), max(own), len(own)) for own in minutes]


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_shortfalls_concern_just_their_impressions(seed):
    rng = np.random.default_rng(seed)
    spans = [(first, first + int(rng.integers(12))) for first in rng.integers(0, 60, 2 * seed).tolist()]

    places = concerned_by([Shortfall("s", 0, 0, *span) for span in spans], np.arange(80))

    for time, place in enumerate(places):
        assert place in ([n for n, (first, last) in enumerate(spans) if first <= time <= last] or [-1])
