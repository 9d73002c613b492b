from dataclasses import replace

import numpy as np
import pytest

from skewless.pipelines.joins.live.dataflow.watermarks import NEVER_MS, PartitionClock, Progress, SourceClock

NOW_MS, IDLE_MS, LATENESS_MS = 10**9, 1000, 10


def busy(newest_ms):
    return PartitionClock(newest_ms, NOW_MS, NOW_MS)


def silent(newest_ms, delay_ms=0):
    return PartitionClock(newest_ms, NOW_MS - IDLE_MS, NOW_MS, delay_ms)


def backlogged(newest_ms):
    return PartitionClock(newest_ms, NOW_MS - 50 * IDLE_MS, NEVER_MS)


@pytest.mark.parametrize(
    ("clocks", "watermark_ms"),
    [
        pytest.param([busy(500), busy(200)], 190, id="the slowest decides"),
        pytest.param([busy(500), silent(200)], 490, id="an idle one is not waited for"),
        pytest.param([busy(500), backlogged(200)], 190, id="a backlog is not idleness"),
        pytest.param([busy(500), backlogged(NEVER_MS)], NEVER_MS, id="nor is an unread partition"),
        pytest.param([busy(500), replace(silent(200), is_behind=True)], 190, id="nor one after silence"),
        pytest.param([busy(500), silent(200, delay_ms=100)], 390, id="a declared delay is waited for"),
        pytest.param([silent(500), silent(200)], 490, id="a paused replay stands still"),
        pytest.param([silent(NOW_MS - IDLE_MS)], NOW_MS - 10, id="quiet live topics follow the clock"),
    ],
)
def test_the_watermark(clocks, watermark_ms):
    apart = Progress.merged(Progress.of([clock], IDLE_MS, LATENESS_MS) for clock in clocks)

    assert Progress.of(clocks, IDLE_MS, LATENESS_MS).watermark_ms(LATENESS_MS) == watermark_ms
    assert apart.watermark_ms(LATENESS_MS) == watermark_ms


@pytest.mark.parametrize(("ahead_ms", "newest_ms"), [(5_000, NOW_MS), (3_600_000, 5), (NOW_MS, 5)])
def test_an_event_from_the_future_proves_nothing_but_skew_is_tolerated(ahead_ms, newest_ms):
    partition, source = PartitionClock(), SourceClock(NEVER_MS, NOW_MS, IDLE_MS)

    partition.observe(np.array([5, NOW_MS + ahead_ms]), NOW_MS)
    partition.catch_up()
    source.observe(np.array([5, NOW_MS + ahead_ms]), NOW_MS)

    assert partition.newest_ms == source.reached_ms(NOW_MS) == newest_ms


def test_a_stray_event_does_not_cut_off_the_backlog_behind_it():
    clock = PartitionClock()

    clock.observe(np.array([5, 6, NOW_MS - 1, 7]), NOW_MS)

    assert clock.newest_ms == 6


def test_a_silent_label_source_holds_the_watermark_even_at_an_idle_end():
    readers = [
        Progress(None, 9000, ended_ms=NOW_MS, labels_ms={"clicks": 300, "orders": NOW_MS}),
        Progress(None, 9000, ended_ms=NOW_MS, labels_ms={"clicks": 500, "orders": NEVER_MS}),
    ]

    progress = Progress.merged(readers)

    assert progress.watermark_ms(LATENESS_MS) == 490
    assert progress.holding_sources(LATENESS_MS) == {"clicks"}


@pytest.mark.parametrize(("requests_ms", "watermark_ms"), [(500, 8990), (501, 490)])
def test_silent_impressions_hold_the_watermark_only_if_requests_go_on(requests_ms, watermark_ms):
    readers = [
        Progress(None, 9000, impressions_ms={"shows": 500}),
        Progress(None, 9000, impressions_ms={"shows": NEVER_MS}, requests_ms=requests_ms),
    ]

    assert Progress.merged(readers).watermark_ms(LATENESS_MS) == watermark_ms


def test_a_source_that_comes_back_has_time_to_fill_all_of_its_partitions():
    clock = SourceClock(500, NOW_MS - IDLE_MS, IDLE_MS)

    clock.observe(np.array([8000]), NOW_MS)
    clock.observe(np.array([9000]), NOW_MS + 1)

    assert [clock.reached_ms(NOW_MS + after_ms) for after_ms in (IDLE_MS - 1, IDLE_MS)] == [500, 9000]
