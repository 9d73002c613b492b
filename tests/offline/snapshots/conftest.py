import pyarrow as pa
import pytest

from skewless.offline.backfill.job import run_backfill
from skewless.offline.lookup.history import History
from tests.support.engines import engine_of, engines
from tests.support.snapshots import DAY, HOUR, START


@pytest.fixture
def prices(tmp_path):
    """Backfills one item's price at noon of some days, on every engine. Returns them with the warnings."""

    def backfilled(plan, item, days, tables=None):
        rows = pa.table(
            {"item": [item] * len(days), "request_time": [START + d * DAY + 12 * HOUR for d in days]}
        )
        results = []
        for engine in [None, *(engine_of(name, tmp_path) for name in engines())]:
            history = History(plan, tables, engine=engine)
            results.append(
                (run_backfill(plan.scene("shop"), rows, history)[0]["price"].to_pylist(), history.warnings)
            )
        assert all(result == results[0] for result in results)
        return results[0][0], "\n".join(results[0][1])

    return backfilled
