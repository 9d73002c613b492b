from dataclasses import replace

import numpy as np
import pytest

from skewless.pipelines.live.watermarks import NEVER_MS, PartitionClock, Progress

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


@pytest.mark.parametrize(("is_at_end", "newest_ms"), [(False, 5), (True, NOW_MS)])
def test_a_fast_client_clock_closes_nothing_early(is_at_end, newest_ms):
    clock = PartitionClock()

    clock.hear(np.array([5, 2 * NOW_MS]), NOW_MS, is_at_end=is_at_end)

    assert clock.newest_ms == newest_ms
