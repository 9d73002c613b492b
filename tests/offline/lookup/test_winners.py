"""Stage logs that are incomplete, repeated or wrong, written here record by record."""

import numpy as np
import pytest

from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.lookup.winners import rebuild_winners
from skewless.online.stage_logs.writer import StageLog
from skewless.pipelines.columns.arrow import to_arrow
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING
from skewless.pipelines.intake.arguments import typed_column
from tests.support.sample_runs import START_MS, feed, record, samples_of, serve, warning_with
from tests.support.stage_logs import call_of, log_bare_wins

FIRST = np.array([0])
PRICES = [{"item": 1, "price": 5.0, "t": START_MS}, {"item": 1, "price": 6.0, "t": START_MS + 1}]


def served(double: float) -> dict:
    return {
        "user": typed_column(["u"], STRING, "user"),
        "item": typed_column([1], INT64, "item"),
        "clicks_1h": typed_column([0], INT64, "clicks_1h"),
        "double": typed_column([double], FLOAT64, "double"),
    }


@pytest.fixture
def reader(tmp_path):
    state = serve(tmp_path, feed(), [record("healthy", 1, 10)], {"items": PRICES})
    reader = StateReader(state)
    [logs] = reader.logs("s")
    log, scene, gone = StageLog(state, logs.plan), logs.scene, {"item": served(0)["item"]}
    calls = {
        "pinned": (1, [served(10.0)]),
        "twice": (2, [served(12.0), gone, served(12.0)]),
        "wrong": (2, [served(10.0)]),
        "gone": (2, [gone]),
    }
    for call, (request_id, (pin, wins)) in enumerate(calls.items()):
        log.request(call_of(scene, call, request_id, served(0), START_MS + 10, pin))
        for columns in wins:
            if columns is gone:
                log_bare_wins(log, logs.plan, scene, call, request_id, columns, FIRST)
            else:
                log.wins(call_of(scene, call, request_id, columns), FIRST, {})
    log.wins(call_of(scene, len(calls), "lost", served(12.0)), FIRST, {})
    log.close()
    return reader


def test_each_distinct_win_is_rebuilt_at_its_pin_and_verified_by_its_digest(reader):
    winners = rebuild_winners(reader, *reader.logs("s"))

    assert to_arrow(winners.request_id).to_pylist() == ["pinned", "twice", "wrong", "gone", "healthy"]
    assert to_arrow(winners.columns["double"]).to_pylist() == [10.0, 12.0, 12.0, 12.0, 12.0]
    assert winners.verified.tolist() == [True, True, False, False, True]
    assert winners.values_gone.tolist() == [False, False, False, True, False]
    assert winners.lost == 1


def test_samples_count_and_warn_of_damaged_wins(tmp_path, reader):
    shows = [record(name, 1, 20) for name in ("healthy", "twice", "wrong", "gone", "lost")]

    samples = samples_of(tmp_path, feed(), {"shows": shows})

    assert (samples.summary["samples"], samples.summary["verified"]) == (4, 2)
    assert samples.summary["left_out"] == {"no_win": 1}
    assert samples.summary["wins"] == {"logged": 6, "request_lost": 1, "values_gone": 1}
    for text in (
        "1 of 6 wins have no request record",
        "1 of 6 wins came after",
        "2 of 4 samples do not verify",
    ):
        assert warning_with(text, samples.warnings)
