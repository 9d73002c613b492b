"""Random snapshots give the reference's values on every path."""

import pyarrow as pa
import pytest

from skewless.consistency.check.run import check
from skewless.jobs.admin.replay import replay
from skewless.offline.backfill.job import run_backfill
from skewless.offline.lookup.history import History
from skewless.offline.lookup.requests import request_rows
from tests.support.engines import backfill_on, engines
from tests.support.snapshots import DAY, HOUR, START, World


@pytest.mark.parametrize("seed", range(24))
def test_backfill_of_any_range_of_time(tmp_path, seed):
    world = World(tmp_path, seed)
    world.write(range(world.days))
    late_ms = START + world.random.randrange(world.days * 24) * HOUR
    for first_ms, last_ms in [
        (START - DAY, START + 14 * DAY),
        (late_ms, late_ms + DAY),
        (START + 99 * DAY,) * 2,
    ]:
        requests = world.requests(first_ms, last_ms)
        rows, expected = pa.Table.from_pylist(requests), world.expected(requests)
        assert world.found(run_backfill(world.plan.scene("shop"), rows, History(world.plan))[0]) == expected
        for engine in engines() if seed % 4 == 0 else ():
            assert world.found(backfill_on(engine, tmp_path, world.plan, "shop", rows).table) == expected


@pytest.mark.parametrize("seed", range(100, 106))
def test_replay_serves_the_same_and_passes_the_check(tmp_path, seed):
    world, state = World(tmp_path / "project", seed), tmp_path / "state"
    world.write(range(world.days))
    requests = world.requests(START - DAY, START + 14 * DAY)
    rows = request_rows(world.plan.scene("shop"), pa.Table.from_pylist(requests))
    served = replay(world.plan, "shop", rows, state, History(world.plan)).table
    assert world.found(served) == world.expected(requests)
    assert check(world.plan, "shop", state, History(world.plan)).passed
