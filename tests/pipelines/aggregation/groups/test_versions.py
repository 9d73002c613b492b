"""Of two versions of a table's row with one time, the newer counts, offline and online."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import InputError
from skewless.offline.lookup.history import History
from skewless.pipelines.aggregation.state.summaries import state_fingerprint
from skewless.pipelines.columns.arrow import from_arrow
from skewless.pipelines.columns.ordering import sort_order
from skewless.pipelines.columns.version_order import as_version
from tests.support.projects import write_project

DAY = datetime(2024, 1, 2, tzinfo=UTC)


def table_plan(folder, rows, columns=(), **source):
    pq.write_table(pa.table(rows), folder / "t.parquet")
    columns = {"u": "string", "v": "string", **dict(columns)}
    return write_project(
        folder,
        {
            "sources": {
                "t": {"kind": "table", "path": "t.parquet", "time": "ts", "columns": columns, **source}
            },
            "groups": {"g": {"source": "t", "key": ["u"], "features": {"f": {"column": "v"}}}},
            "scenes": {"main": {"request": {"u": "string"}, "features": ["f"]}},
        },
    )


def looked_up(plan):
    return skewless.backfill(plan, "main", [{"u": "a", "request_time": "2024-01-03"}])["f"].to_pylist()


@pytest.mark.parametrize(
    "versions",
    [
        [None, "-1", "0", "9", "10", "0011", str(10**30)],
        ["v2", "v9", "v10"],
        ["rev-9", "rev-10"],
        ["2024-01-02T00:00:05Z", "2024-01-02T00:00:05.5Z", "2024-01-02 00:00:05.55", "2024-01-02T00:00:06Z"],
        [None, "2024-10-27T02:30:00+02:00", "2024-10-27 02:10:00.5+01", "2024-10-26T20:20:00-0500"],
        ["1.2.9", "1.2.10", "1.9.0", "1.10.0", "2.0.0"],
        ["v1", "v1.9", "v1.9.1", "v1.10", "v2"],
        ["9", "9.25", "9.5", "10"],
        ["0/9FFFFFF", "0/A000000", "0/10000000", "1/0"],
        ["0000002A", "00000030", "0000003F"],
        ["2024-01-02T00:00:00Z", "2024-01-02T00:00:05.5Z", "2024-01-02T00:00:06Z"],
    ],
)
def test_text_is_ordered_as_versions_are(versions):
    shuffled = random.Random(0).sample(versions, len(versions))
    assert [shuffled[row] for row in sort_order([as_version(from_arrow(pa.array(shuffled)))])] == versions


@pytest.mark.parametrize("seq", [[9, 10], ["9", "10"], [9.5, 10.0]])
def test_version_10_beats_version_9_in_any_order(tmp_path, seq):
    rows = {"u": ["a", "a"], "v": ["old", "new"], "seq": seq, "ts": [DAY] * 2}
    plan = table_plan(tmp_path, rows, id="seq")
    assert looked_up(plan) == ["new"]
    for order in ((0, 1), (1, 0)):
        with skewless.Online(plan, tmp_path / f"state{order[0]}") as online:
            for row in order:
                online.ingest("t", pa.table(rows).slice(row, 1))
            assert online.request("main", {"u": "a"}).to_arrow()["f"].to_pylist() == ["new"]


def test_only_a_state_whose_order_has_changed_is_built_again(tmp_path):
    rows = {"u": ["a"], "v": ["x"], "seq": [1], "ts": [DAY]}
    group = table_plan(tmp_path, rows, id="seq").groups["g"]
    assert state_fingerprint(group) != state_fingerprint(replace(group, ids_as_versions=False))
    for settings in ({}, {"id": "u"}, {"id": "seq", "columns": {"seq": "int64"}}):
        assert not table_plan(tmp_path, rows, **settings).groups["g"].ids_as_versions


@pytest.mark.parametrize(
    ("times", "time"),
    [
        ([DAY, DAY + timedelta(microseconds=20)], "ts"),
        (["2024-01-02T00:00:00.00009Z", "2024-01-02T00:00:00.0001Z"], "ts"),
        ([1704153600000009, 1704153600000010], {"column": "ts", "unit": "us"}),
    ],
)
def test_an_older_version_cannot_win_within_a_millisecond(tmp_path, times, time):
    rows = {"u": ["a", "a"], "v": ["old", "new"], "ts": times}
    with pytest.raises(
        InputError, match=r"row 2: this row of table 't' is newer than .*row 1 .*`id: version`"
    ):
        looked_up(table_plan(tmp_path, rows, time=time))
    version = {"version": {"type": "string", "from": "ts"}}
    assert looked_up(table_plan(tmp_path, rows, version, time=time, id="version")) == ["new"]
    assert looked_up(table_plan(tmp_path, rows | {"v": ["1", "2"]}, time=time)) == ["2"]
    assert looked_up(table_plan(tmp_path, rows | {"u": ["a", "b"]}, time=time)) == ["old"]


@pytest.mark.parametrize(
    ("seq", "agg", "columns", "warns"),
    [
        ([9, 10], "last", {}, True),
        ([9, 10], "last", {"seq": "int64"}, False),
        ([8, 9], "last", {}, False),
        ([9, 10], "count_distinct", {}, False),
    ],
)
def test_events_whose_ids_are_out_of_order_as_text_are_named(tmp_path, seq, agg, columns, warns):
    source = {
        "kind": "events",
        "time": "ts",
        "id": "seq",
        "columns": {"u": "string", "v": "string", **columns},
    }
    group = {"source": "e", "key": ["u"], "features": {"f": {"agg": agg, "of": "v", "windows": ["7d"]}}}
    rows = [{"u": "a", "v": str(n), "seq": n, "ts": "2024-01-02"} for n in seq]
    plan = write_project(tmp_path, {"sources": {"e": source}, "groups": {"g": group}}, {"e": rows})
    history = History(plan)
    history.read(plan.source("e"))
    assert ["'seq', which is text" in warning for warning in history.warnings] == [True] * warns
