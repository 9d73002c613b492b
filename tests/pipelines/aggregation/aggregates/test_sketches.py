import skewless
from tests.support.projects import write_project

START_MS = 1_700_000_000_000


def test_a_quantile_has_the_rank_of_its_share_as_written(tmp_path):
    """In floats, 0.07 * 100 and 0.55 * 100 are a little more than 7 and 55."""
    shares = [percent / 100 for percent in range(101)]
    feature = {"agg": "approx_quantiles", "of": "v", "quantiles": shares, "windows": "all"}
    source = {"kind": "events", "time": {"column": "t", "unit": "ms"}, "columns": {"v": "int64"}}
    definitions = {
        "sources": {"e": source},
        "groups": {"g": {"source": "e", "key": [], "features": {"q": feature}}},
        "scenes": {"s": {"features": ["q_all"]}},
    }
    plan = write_project(tmp_path, definitions, {"e": [{"t": START_MS, "v": v} for v in range(1, 101)]})

    table = skewless.backfill(plan, "s", [{"request_time": START_MS + 1}])

    assert table["q_all"].to_pylist() == [[1, *range(1, 101)]]
