"""Ids and lengths of time mean the same in every form, and digits that a writer lost are never used."""

import hashlib
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import InputError
from skewless.offline.lookup.history import History
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, TIMESTAMP, list_of
from skewless.pipelines.intake.arguments import typed_column
from tests.support.columns import values_of
from tests.support.projects import write_project
from tests.support.sources import columns_of, source_plan


def typed(values, type):
    return values_of(typed_column(values, type, "x"))


@pytest.mark.parametrize("type", [None, pa.binary(), pa.binary(16), pa.large_binary()])
def test_bytes_are_their_text_or_else_their_hexadecimal_digits(type):
    ids = [*(hashlib.md5(b"%d" % n).digest() for n in range(2000)), (7).to_bytes(16)]
    given = [None, *ids, "café 咖啡 abc".encode()]
    assert typed(given if type is None else pa.array([None, *given], type)[1:], STRING) == [
        None,
        *(id.hex() for id in ids),
        "café 咖啡 abc",
    ]
    assert typed(pa.array([ids[:2]], pa.list_(type or pa.binary())), list_of(STRING)) == [
        [id.hex() for id in ids[:2]]
    ]


def test_a_uuid_is_spelt_as_python_spells_it():
    ids = [UUID(int=7), UUID(bytes=b"sixteen  letters"), None]
    expected = [id and str(id) for id in ids]
    assert typed(ids, STRING) == expected
    if hasattr(pa, "uuid"):
        assert typed(pa.array([id and id.bytes for id in ids], pa.uuid()), STRING) == expected


@pytest.mark.parametrize("type", [None, pa.decimal128(38, 9), pa.decimal256(76, 38), pa.decimal128(30, -1)])
def test_a_whole_decimal_is_spelt_as_an_integer(type):
    whole = [70, 0, -10, 10**20]
    given = [Decimal(f"{n}.000") for n in whole]
    assert typed(given if type is None else pa.array(whole, type), STRING) == list(map(str, whole))


@pytest.mark.parametrize(
    "given",
    [
        [timedelta(seconds=90), None],
        [np.timedelta64(90 * 10**9, "ns"), None],
        np.array([90 * 10**9, "NaT"], "timedelta64[ns]"),
        pd.Series([pd.Timedelta(seconds=90), None]),
        *(pa.array([timedelta(seconds=90), None], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")),
        pa.array([(0, 0, 90 * 10**9), None], pa.month_day_nano_interval()),
    ],
)
def test_a_duration_is_milliseconds_in_any_unit(given):
    assert typed(given, FLOAT64) == typed(given, INT64) == [90_000, None]
    assert typed(given, STRING) == ["90000", None]
    with pytest.raises(InputError, match="cannot be read as timestamp"):
        typed(given, TIMESTAMP)


def test_only_a_float_keeps_a_fraction_of_a_millisecond():
    given = pa.array([1500], pa.duration("us"))
    assert (typed(given, FLOAT64), typed(given, INT64)) == ([1.5], [1])


@pytest.mark.parametrize("type", [INT64, STRING, TIMESTAMP])
@pytest.mark.parametrize("column", [pa.array, np.asarray, pd.Series])
def test_a_float32_is_exact_only_below_2_to_the_24(type, column):
    assert typed(column(np.float32([2**24 - 1])), type) in ([2**24 - 1], [str(2**24 - 1)])
    with pytest.raises(InputError, match=r"32-bit float .* may have lost digits"):
        typed(column(np.float32([2**24 + 1])), type)


@pytest.mark.parametrize("type", [INT64, TIMESTAMP])
def test_a_number_that_a_spreadsheet_rounded_is_refused(type):
    assert typed(["1e3", "1.23457E7", "1e+05"], type) == [1000, 12_345_700, 100_000]
    for text in ("1.70415E+12", "1,70415E+12", "1.7E+12", "1.70415e+09"):
        with pytest.raises(InputError, match="has lost digits"):
            typed([text], type)


def read(folder, files, **source):
    for name, content in files.items():
        (folder / "logs").mkdir(exist_ok=True)
        if isinstance(content, str):
            (folder / "logs" / name).write_text(content)
        else:
            pq.write_table(pa.table(content), folder / "logs" / name)
    plan = source_plan(folder, path="logs", **source)
    history = History(plan)
    return columns_of(history.read(plan.source("src"))), history.warnings


@pytest.mark.parametrize("other", [{"b.csv": "u\n7\n"}, {"b.parquet": {"u": [7]}}])
@pytest.mark.parametrize("written", ["7.0", "1.2345678E7"])
def test_ids_that_one_file_writes_as_floats_are_refused_as_text(tmp_path, other, written):
    files = {"a.csv": f"u\n{written}\n", **other}
    with pytest.raises(
        InputError, match=rf"a\.csv: column 'u': '{written}' .* but .*b\.\w+ has integers.*int64"
    ):
        read(tmp_path, files, columns={"u": "string"})
    assert read(tmp_path, files, columns={"u": "int64"}) == ({"u": [int(float(written)), 7]}, [])
    assert read(tmp_path, files, columns={"u": {"type": "string", "expr": "u"}}) == (
        {"u": [written, "7"]},
        [],
    )


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["7.0", "8.0"], "'7.0' is a whole number written as a float"),
        (["7", "7.0"], "'7.0' is a whole number written as a float"),
        (["B00X", "9.78E+12"], "'9.78E+12' has lost digits"),
        (["7", "7.0", "7.1"], None),
        (["2024-01-01", "1e5", "+7"], None),
    ],
)
def test_text_that_may_be_ids_as_floats_is_kept_and_named(tmp_path, cells, warning):
    found, warnings = read(tmp_path, {"a.csv": "\n".join(["u", *cells])}, columns={"u": "string"})
    assert found == {"u": cells}
    assert [warning in text for text in warnings] == [True] * bool(warning)


@pytest.mark.parametrize("rounded", ["1.23457E+15", "1.2345678901234568e+18", "9007199254740994.0"])
def test_rounded_ids_are_refused_as_text(tmp_path, rounded):
    with pytest.raises(InputError, match=r"a\.csv: column 'u': .* has lost digits"):
        read(tmp_path, {"a.csv": f"u\n7\n{rounded}\n"}, columns={"u": "string"})


@pytest.mark.parametrize("source", [{"time": {"column": "t", "unit": "ms"}}, {"columns": {"t": "timestamp"}}])
def test_a_file_in_seconds_is_refused_however_old_its_times(tmp_path, source):
    files = {"new.csv": "t\n893286638000\n", "old.csv": "t\n874724710\n881250949\n"}
    with pytest.raises(InputError, match=r"old\.csv: every time in 't' falls in 1970.*new\.csv.*1997-12-04"):
        read(tmp_path, files, **source)


def test_a_file_may_hold_only_a_date_in_1970(tmp_path):
    files = {"a.csv": "born\n1995-05-01\n", "b.csv": "born\n1970-01-10\n", "c.csv": "born\n0\n"}
    assert len(read(tmp_path, files, columns={"born": "timestamp"})[0]["born"]) == 3


@pytest.mark.parametrize(
    ("row", "message"), [("7.0,1704153600000", "written as a float"), ("7,1704153600", "falls in 1970")]
)
def test_files_of_requests_are_compared_with_each_other(tmp_path, row, message):
    scene = {"request": {"u": "string"}, "features": ["u"]}
    plan = write_project(tmp_path, {"scenes": {"main": scene}})
    (tmp_path / "a.csv").write_text("u,request_time\n7,1704153600000\n")
    (tmp_path / "b.csv").write_text(f"u,request_time\n{row}\n")
    with pytest.raises(InputError, match=rf"b\.csv.*{message}"):
        skewless.backfill(plan, "main", str(tmp_path / "*.csv"))
