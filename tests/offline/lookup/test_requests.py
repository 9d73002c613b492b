import pandas as pd
import pyarrow as pa
import pytest

from skewless.errors import InputError
from skewless.offline.lookup.requests import request_rows
from skewless.pipelines.columns.datatypes import BOOL, FLOAT64, INT64, STRING
from skewless.pipelines.specs.definitions import Scene
from tests.support.columns import values_of

SCENE = Scene("feed", {"user_id": STRING}, {"item_id": INT64}, ("item_id",), {})
TIME = pa.timestamp("ms", "UTC")


def from_csv(folder, text, **options):
    (folder / "rows.csv").write_text(text)
    return request_rows(SCENE, folder / "rows.csv", **options)


def test_the_scenes_columns_are_typed_and_the_rest_of_a_csv_stays_text(tmp_path):
    text = "zip,Item ID,at,user_id,won\n007,1,1970-01-01T00:00:01Z,u,yes\n\n1.0,2,5,,0\n"
    rows = from_csv(tmp_path, text, time="at")
    assert rows.table.schema.names == ["zip", "item_id", "at", "user_id", "won"]
    assert rows.table.schema.types == [pa.string(), pa.int64(), TIME, pa.string(), pa.string()]
    assert rows.table["zip"].to_pylist() == ["007", "1.0"] and rows.time_ms.tolist() == [1000, 5]
    assert values_of(rows.extra("won", BOOL)) == [True, False] and rows.extra("request_id", STRING) is None
    with pytest.raises(InputError, match=r"rows\.csv:2: column 'zip': '007' is not true or false"):
        rows.extra("zip", BOOL)
    assert rows.locate(1).endswith("rows.csv:4")


def test_other_columns_of_a_table_keep_their_types():
    others = {"small": pa.array([1], pa.int8()), "kind": pa.array(["a"]).dictionary_encode()}
    table = pa.table({"user_id": [7], "item_id": ["8"], "request_time": [9], **others})
    for given in (table, table.to_pandas()):
        rows = request_rows(SCENE, given)
        assert rows.table["small"].type == pa.int8() and pa.types.is_dictionary(rows.table["kind"].type)
        assert {name: values_of(column) for name, column in rows.columns.items()} == {
            "user_id": ["7"],
            "item_id": [8],
        }


def test_files_of_a_folder_are_joined_whatever_their_other_columns(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"user_id":"a","item_id":1,"request_time":1,"x":1,"y":1}')
    (tmp_path / "b.jsonl").write_text('{"item_id":2,"request_time":2,"x":"b"}')
    table = request_rows(SCENE, tmp_path).table.select(["user_id", "x", "y"])
    assert table.to_pydict() == {"user_id": ["a", None], "x": ["1", "b"], "y": [1, None]}


@pytest.mark.parametrize(
    "empty", [[], pa.table({}), pd.DataFrame(columns=["user_id", "item_id", "request_time"])]
)
def test_no_rows_still_give_the_declared_columns(empty):
    table = request_rows(SCENE, empty).table
    assert table.num_rows == 0 and table.schema.types == [pa.string(), pa.int64(), TIME]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item_id,request_time\n", "no column 'user_id', which scene 'feed' needs; did you mean 'user'"),
        ("user_id,item_id,ts\n", "no column 'request_time', which is the time"),
        ("user_id,item_id,request_time\nu,1,1\nu,x,1\n", ":3: column 'item_id': 'x' is not a number"),
        ("user_id,item_id,request_time\nu,1,\n", ":2: column 'request_time': an empty value is not a time"),
        (
            "user_id,item_id,request_time\nu,1,1700000000000000\n",
            "2200.*`us` would fit.*must be milliseconds",
        ),
        ("user_id,item_id,request_time\nu,1,1\nu\n", ":3: the header has 3 cells"),
        ('user_id,item_id,request_time\nu,"1,500",1\n', "ambiguous.*write it as a plain number"),
        ("user_id,item_id,request_time,x,x\nu,1,1,1,1\n", "two columns are called 'x'"),
    ],
)
def test_no_row_is_left_out(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_csv(tmp_path, text)


@pytest.mark.parametrize("bid", ["1,500", "1.500"])
def test_a_number_that_may_be_thousands_is_refused_beside_decimal_commas(tmp_path, bid):
    (tmp_path / "rows.csv").write_text(f"bid;request_time\n2,5;1\n{bid};1\n")
    with pytest.raises(InputError, match=f"'{bid}' is ambiguous.*write it as a plain number"):
        request_rows(Scene("feed", {"bid": FLOAT64}, {}, (), {}), tmp_path / "rows.csv")
