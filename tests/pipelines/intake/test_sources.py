"""What a source's definition does to raw rows, whichever way they come."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.errors import InputError
from skewless.pipelines.intake.source_intake import source_rows
from tests.support.sources import columns_of, read_file, read_source, source_plan

EVENTS = {"kind": "events", "time": {"column": "t", "unit": "ms"}}


def live(folder, data, max_bad_rows=0.0, **source):
    return source_rows(source_plan(folder, **source).source("src"), data, max_bad_rows=max_bad_rows)


def as_table(records):
    return pa.Table.from_struct_array(pa.array(records))


@pytest.fixture(params=["dicts", "arrow", "pandas", "polars", "jsonl", "parquet", "csv"])
def read(request, tmp_path):
    """Reads records in one of the forms that users have them in."""

    def read(records, **source):
        if request.param == "jsonl":
            return read_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)), **source)
        if request.param == "parquet":
            pq.write_table(as_table(records), tmp_path / "a.parquet")
            return read_source(tmp_path, path="a.parquet", **source)
        if request.param == "csv":
            cells = [
                {k: json.dumps(v) if type(v) in (list, dict) else v for k, v in r.items()} for r in records
            ]
            return read_file(tmp_path, "a.csv", pd.DataFrame(cells).to_csv(index=False), **source)
        forms = {"dicts": list, "arrow": as_table, "pandas": pd.DataFrame, "polars": pl.DataFrame}
        return live(tmp_path, forms[request.param](records), **source).rows

    return read


def test_nested_fields_pairs_and_renames(read):
    pairs = [{"name": "title", "value": "Up"}, {"name": "name", "value": "n"}]
    records = [
        {"ctx": {"page": {"rid": "r1"}}, "fields": pairs, "a.b": 1, "items": [{"id": 4}, {"id": 5}]},
        {"ctx": None, "fields": [], "a.b": 2, "items": []},
    ]
    columns = {
        "rid": {"type": "string", "from": "ctx.page.rid"},
        "title": {"type": "string", "from": "fields.title"},
        "name": {"type": "string", "from": "fields.name"},
        "dotted": {"type": "int64", "from": "a.b"},
        "ids": {"type": "list<int64>", "from": "items.id"},
    }
    assert columns_of(read(records, columns=columns)) == {
        "rid": ["r1", None],
        "title": ["Up", None],
        "name": ["n", None],
        "dotted": [1, 2],
        "ids": [[4, 5], None],
    }


def test_where_goes_before_types_and_times_are_checked(read):
    records = [{"type": "tap", "n": "1", "t": "5"}, {"type": "view", "n": "many", "t": "never"}]
    records += [{"type": None, "n": "?", "t": None}, {"type": "tap", "n": "0", "t": "x"}]
    rows = read(records, **EVENTS, where='n > 0 and type == "tap"', columns={"n": "int64"})
    assert columns_of(rows) == {"n": [1]} and rows.time_ms.tolist() == [5]


@pytest.mark.parametrize("where", ["n > 0", "not is_null(n)", "n > 0 or t < 0"])
def test_a_bad_value_that_where_depends_on_is_not_dropped_in_silence(tmp_path, where):
    with pytest.raises(InputError, match="row 1: column 'n': 'many' is not a number"):
        live(tmp_path, [{"n": "many", "t": 1}], **EVENTS, where=where, columns={"n": "int64"})


def test_explode_zips_lists_and_where_sees_the_elements(read):
    records = [
        {"user": "a", "items": [{"id": 7}, {"id": 8}, {"id": 9}], "t": [1, 2, 3]},
        {"user": "b", "items": [], "t": []},
        {"user": "c", "items": None, "t": None},
        {"user": "d", "items": [{"id": 1}], "t": [4]},
    ]
    columns = {"user": "string", "item": {"type": "int64", "from": "items.id"}}
    rows = read(records, **EVENTS, explode=["items", "t"], where="item != 8", columns=columns)
    assert columns_of(rows) == {"user": ["a", "a", "d"], "item": [7, 9, 1], "index": [0, 2, 0]}
    assert rows.time_ms.tolist() == [1, 3, 4]


def test_a_row_with_a_bad_element_or_uneven_lists_is_left_out_whole(tmp_path):
    records = [{"a": [1, "x"], "t": [1, 2]}, {"a": [1, 2], "t": [1]}, {"a": 5, "t": []}, {"a": [3], "t": [9]}]
    intake = live(tmp_path, records, 0.75, **EVENTS, explode=["a", "t"], columns={"a": "int64"})
    assert columns_of(intake.rows)["a"] == [3] and intake.rows.locate(0) == "row 4"
    assert [(bad.place, bad.column) for bad in intake.bad] == [("row 1", "a"), ("row 2", "t"), ("row 3", "a")]
    assert intake.bad[1].cause == "[1] is not as long as 'a'" and intake.bad[1].row == records[1]


def test_computed_columns_time_delay_and_deleted(read):
    records = [{"price": 1.25, "start": 10, "status": "on"}, {"price": 2.0, "start": 20, "status": "gone"}]
    columns = {"price": {"type": "int64", "expr": "round(price * 100)"}}
    columns["at"] = {"type": "int64", "expr": "start + price"}
    time = {"column": "at", "unit": "s"}
    rows = read(records, time=time, delay="1s", deleted='status == "gone"', columns=columns)
    assert columns_of(rows) == {"price": [125, 200], "at": [135, 220]}
    assert rows.time_ms.tolist() == [135_000, 220_000] and rows.arrival_ms.tolist() == [136_000, 221_000]
    assert rows.deleted.tolist() == [False, True]


def test_timestamp_columns_follow_their_own_settings_or_the_times(read):
    columns = {"t": "timestamp", "born": {"type": "timestamp", "zone": "Asia/Tokyo"}, "seen": "timestamp"}
    records = [{"t": 2, "born": "1970-01-01 09:00", "seen": 7}]
    rows = read(records, time={"column": "t", "unit": "s"}, columns=columns)
    assert columns_of(rows) == {"t": [2000], "born": [0], "seen": [7]} and rows.time_ms.tolist() == [2000]


@pytest.mark.parametrize("empty", [[], {}, pa.table({}), pd.DataFrame(), {"t": [], "a": []}])
def test_an_empty_batch_is_fine(tmp_path, empty):
    rows = live(tmp_path, empty, **EVENTS, explode=["a"], where="a > 0", columns={"a": "int64"}).rows
    assert columns_of(rows) == {"a": [], "index": []}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a.csv", "rows must be a table"),
        ([{"n": 1}, 5], "row 2: 5 is not an object"),
        ({"n": [1], "m": [1, 2]}, "equally long"),
        ({"n": 1}, "must be a list"),
    ],
)
def test_what_is_not_rows_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        live(tmp_path, data, columns={"n": "int64"})


def test_the_share_of_bad_rows_is_of_those_that_where_keeps(tmp_path):
    records = [{"k": "a", "n": "x"}, {"k": "a", "n": 1}, *[{"k": "b"}] * 10]
    source = {"where": 'k == "a"', "columns": {"n": "int64"}}
    assert len(live(tmp_path, records, 0.5, **source).bad) == 1
    with pytest.raises(InputError, match=r"1 bad of 2 rows: more than `max_bad_rows: 0\.4`"):
        live(tmp_path, records, 0.4, **source)


def test_typed_arrow_columns_are_not_copied(tmp_path):
    values = np.arange(1000)
    rows = live(tmp_path, pa.table({"t": values, "n": values}), **EVENTS, columns={"n": "int64"}).rows
    assert np.shares_memory(rows.columns["n"].values, values) and np.shares_memory(rows.time_ms, values)
    assert rows.arrival_ms is rows.time_ms


@pytest.mark.parametrize("type", ["int64", "list<int64>"])
def test_an_exploded_list_may_be_declared_by_its_own_type_or_its_elements(read, type):
    rows = read([{"t": 1, "items": [7, 9]}], **EVENTS, explode=["items"], columns={"items": type})
    assert columns_of(rows) == {"items": [7, 9], "index": [0, 1]}


def test_an_exploded_column_may_compute_its_list_or_its_element(read):
    columns = {
        "ids": {"type": "int64", "expr": 'split(ids, "|")'},
        "prices": {"type": "int64", "expr": "prices * 2"},
    }
    records = [{"t": 1, "ids": "7|8|9", "prices": [1, 2, 3]}]
    rows = read(records, **EVENTS, explode=["ids", "prices"], where="ids != 8", columns=columns)
    assert columns_of(rows) == {"ids": [7, 9], "prices": [2, 6], "index": [0, 2]}


@pytest.mark.parametrize(
    ("expr", "settings"),
    [
        ("seconds + 0.5", {"unit": "s"}),
        ("millis + 500", {}),
        ("coalesce(local, day)", {"zone": "Asia/Shanghai"}),
        ('concat(day, " ", clock)', {"format": "%d/%m/%Y %H:%M:%S.%f"}),
    ],
)
@pytest.mark.parametrize("on_column", [False, True])
def test_a_computed_timestamp_is_read_with_its_unit_format_and_zone(tmp_path, expr, settings, on_column):
    record = {"seconds": 1_700_000_000, "millis": 1_700_000_000_000, "local": "2023-11-15 06:13:20.5"}
    record |= {"day": "14/11/2023", "clock": "22:13:20.500"}
    column = {"type": "timestamp", "expr": expr, **(settings if on_column else {})}
    time = {"column": "t", **({} if on_column else settings)}
    rows = live(tmp_path, [record], kind="events", time=time, columns={"t": column}).rows
    assert rows.time_ms.tolist() == [1_700_000_000_500]


def test_whether_an_undeclared_field_is_null_can_be_asked_of_objects_and_lists(read):
    records = [{"t": 1, "ctx": {"a": 1}, "tags": ["x"]}, {"t": 2, "ctx": None, "tags": ["y"]}]
    records.append({"t": 3, "ctx": {"a": 2}, "tags": None})
    columns = {"untagged": {"type": "bool", "expr": "is_null(tags)"}}
    rows = read(records, **EVENTS, where="ctx is not None", columns=columns)
    assert (rows.time_ms.tolist(), columns_of(rows)) == ([1, 3], {"untagged": [False, True]})


def test_a_value_that_does_not_fit_a_guessed_type_is_told_to_be_declared(tmp_path):
    with pytest.raises(InputError, match=r"'price': 2.5 is not a whole number.*declare it"):
        live(tmp_path, [{"price": 2.5}], columns={"cents": {"type": "int64", "expr": "price * 100"}})
