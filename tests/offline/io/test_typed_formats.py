"""ORC and Avro files, and the types that pandas, Spark and warehouses write, keep their meaning."""

import json
import sys
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from skewless.errors import InputError
from skewless.feature_defs.plan.records import Location
from skewless.offline.engines.interface import ScanSpec
from skewless.offline.inputs.splits import file_splits
from skewless.offline.io.listing import distinct_files
from tests.support.cli import run
from tests.support.projects import write_project
from tests.support.raw_files import read_raw
from tests.support.sources import columns_of, read_source

DAY = datetime(2024, 1, 2, tzinfo=UTC)
DAY_MS = 1704153600000
ID = UUID("f0f1f2f3-f4f5-46f7-88f9-fafbfcfdfeff")


def write_avro(path, fields, records, **options):
    pytest.importorskip("polars_avro")
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    with open(path, "wb") as file:
        pytest.importorskip("fastavro").writer(file, schema, records, **options)


def write_numbered(path, format, count):
    rows = {"n": list(range(count)), "text": [f"{n:0100}" for n in range(count)]}
    if format == "orc":
        pyarrow.orc.write_table(pa.table(rows), path, compression="zstd")
    else:
        write_avro(path, {"n": "long", "text": "string"}, pa.table(rows).to_pylist())


def splits_of(path, columns, task_bytes):
    (file,) = distinct_files([str(path)])
    return file_splits([(file, None)], Location(), ScanSpec(columns, 1), task_bytes)[0]


def read(folder, path, **columns):
    return columns_of(read_source(folder, path=path, columns=columns))


@pytest.mark.parametrize("compression", ["uncompressed", "zlib", "snappy", "zstd", "lz4"])
def test_orc_is_known_by_its_contents(tmp_path, compression):
    rows = {"u": ["a", None], "tags": [["x"], []], "ctx": [{"n": 1}, None], "t": [DAY, None]}
    pyarrow.orc.write_table(pa.table(rows), tmp_path / "000000_0", compression=compression)
    nested = {"type": "int64", "from": "ctx.n"}
    found = read(tmp_path, "000000_0", u="string", tags="list<string>", n=nested, t="timestamp")
    assert found == {"u": ["a", None], "tags": [["x"], []], "n": [1, None], "t": [DAY_MS, None]}


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_avro_keeps_its_logical_types(tmp_path, codec):
    uuid = {"type": "string", "logicalType": "uuid"}
    fields = {
        "u": uuid,
        "seen": {"type": "array", "items": uuid},
        "t": ["null", {"type": "long", "logicalType": "timestamp-micros"}],
        "d": {"type": "bytes", "logicalType": "decimal", "precision": 76, "scale": 38},
        "e": {"type": "enum", "name": "Kind", "symbols": ["tap", "buy"]},
        "m": {"type": "map", "values": "long"},
        "any": ["null", "long", "string"],
    }
    row = {"u": ID, "seen": [ID], "t": DAY, "d": Decimal(7), "e": "buy", "m": {"a": 1}, "any": 5}
    write_avro(tmp_path / "data", fields, [row], codec=codec)
    columns = dict.fromkeys(fields, "string") | {"seen": "list<string>", "t": "timestamp"}
    found = read(tmp_path, "data", **columns | {"m": {"type": "int64", "from": "m.a"}})
    expected = {"u": str(ID), "seen": [str(ID)], "t": DAY_MS, "d": "7", "e": "buy", "m": 1, "any": "5"}
    assert found == {name: [value] for name, value in expected.items()}


@pytest.mark.parametrize("format", ["orc", "avro"])
def test_a_large_file_is_measured_and_read_in_batches_that_fit_a_task(tmp_path, format):
    write_numbered(tmp_path / "data", format, 40_000)
    (split,) = splits_of(tmp_path / "data", ["n", "text"], 1 << 20)
    batches = list(split.read())
    assert max(batch.length for batch in batches) * 100 < 1 << 20
    assert [n for batch in batches for n in batch.values("n").to_pylist()] == list(range(40_000))
    assert 0.7 < split.batches / len(batches) < 1.3
    assert batches[1].locate(0).endswith(f"row {batches[0].length + 1}")


@pytest.mark.parametrize("format", ["orc", "avro"])
def test_a_file_may_be_empty_but_not_cut_short(tmp_path, format):
    write_numbered(tmp_path / "data", format, 0 if format == "avro" else 1)
    assert len(read(tmp_path, "data", n="int64")["n"]) == (format == "orc")
    write_numbered(tmp_path / "data", format, 1000)
    whole = (tmp_path / "data").read_bytes()
    for size in (30, len(whole) // 2, len(whole) - 5):
        (tmp_path / "data").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cannot read .*data"):
            read(tmp_path, "data", n="int64")


def test_avro_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars_avro._avro_rs", None)
    (tmp_path / "data").write_bytes(b"Obj\x01")
    with pytest.raises(InputError, match=r"data is an Avro file.*\[avro\]"):
        read(tmp_path, "data", n="int64")


@pytest.mark.parametrize(
    ("time", "by_arrow", "shift_ms"),
    [(DAY, False, 0), (DAY, True, 0), (DAY.replace(tzinfo=None), True, -8 * 3_600_000)],
)
def test_an_int96_timestamp_is_an_instant_unless_its_writer_says_that_it_is_local(
    tmp_path, time, by_arrow, shift_ms
):
    table = pa.table({"m": [{"a": 1, "b": 2}], "t": [time], "all": [[time]]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=by_arrow)
    zone = {"zone": "Asia/Shanghai"}
    found = read(
        tmp_path, "a.parquet", t={"type": "timestamp", **zone}, all={"type": "list<timestamp>", **zone}
    )
    assert found == {"t": [DAY_MS + shift_ms], "all": [[DAY_MS + shift_ms]]}


def test_sparks_intervals_are_milliseconds(tmp_path):
    in_spark = json.dumps({"fields": [{"name": "watch", "type": "interval day to second"}]})
    table = pa.table(
        {"watch": [90_000_000]}, metadata={"org.apache.spark.sql.parquet.row.metadata": in_spark}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path, "a.parquet", watch="float64") == {"watch": [90_000.0]}


def test_duckdbs_uuids_and_intervals(tmp_path):
    query = f"select uuid '{ID}' u, [uuid '{ID}'] l, interval '1 day 1.5 seconds' w, interval 1 month m"
    pytest.importorskip("duckdb").sql(query).write_parquet(str(tmp_path / "a.parquet"))
    found = read(tmp_path, "a.parquet", u="string", l="list<string>", w="int64")
    assert found == {"u": [str(ID)], "l": [[str(ID)]], "w": [86_401_500]}
    with pytest.raises(InputError, match="months have no fixed length"):
        read(tmp_path, "a.parquet", m="int64")


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_a_pandas_index_that_is_only_in_the_metadata_is_a_column(tmp_path, write):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"v": range(6)}, pd.RangeIndex(10, -2, -2, name="u"))
    getattr(frame, write)(tmp_path / "data", **{"row_group_size" if "parquet" in write else "chunksize": 2})
    assert read(tmp_path, "data", u="int64") == {"u": [10, 8, 6, 4, 2, 0]}
    splits = splits_of(tmp_path / "data", ["u"], 1)
    batches = [batch for split in splits for batch in split.read()]
    assert [batch.values("u").to_pylist() for batch in batches] == [[10], [8], [6], [4], [2], [0]]


def test_a_pandas_index_is_ignored_once_the_table_was_cut(tmp_path):
    pd = pytest.importorskip("pandas")
    table = pa.Table.from_pandas(pd.DataFrame({"v": range(3)}, pd.RangeIndex(3, name="u")))
    pq.write_table(table.slice(1), tmp_path / "a.parquet")
    assert read_raw(tmp_path / "a.parquet").schema.names == ["v"]


@pytest.mark.parametrize("frequency", ["D", "h", "min", "M", "Y", "Y-JUN", "Q", "Q-FEB", "W", "W-TUE", "2D"])
def test_a_pandas_period_is_the_time_at_which_it_starts(tmp_path, frequency):
    pd = pytest.importorskip("pandas")
    period = pd.Period("2024-05-17 13:45", frequency)
    # This is how Arrow gives the column in a process that has not imported pandas.
    noted = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": json.dumps({"freq": period.freqstr}),
    }
    schema = pa.schema([pa.field("p", pa.int64(), metadata=noted)])
    pq.write_table(pa.table({"p": [period.ordinal, None]}, schema), tmp_path / "a.parquet")
    pd.DataFrame({"p": [period, None]}).to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path, "*.parquet", p="timestamp") == {"p": [period.start_time.value // 10**6, None] * 2}


@pytest.mark.parametrize("engine", ["local", "spill"])
def test_requests_may_carry_columns_of_rare_types(tmp_path, engine):
    write_project(tmp_path, {"scenes": {"main": {"request": {"u": "string"}, "features": ["u"]}}})
    uuid = {"type": "string", "logicalType": "uuid"}
    fields = {
        "u": uuid,
        "request_time": "long",
        "seen": {"type": "array", "items": uuid},
        "any": ["long", "string"],
    }
    rows = [{"u": ID, "request_time": DAY_MS, "seen": [ID], "any": value} for value in (1, "a")]
    write_avro(tmp_path / "rows", fields, rows)
    out = tmp_path / "out.parquet"
    run(
        "backfill", tmp_path, "--scene", "main", "--rows", tmp_path / "rows", "--out", out, "--engine", engine
    )
    found = pq.read_table(out, columns=["u", "seen", "any"]).to_pydict()
    assert found == {"u": [str(ID)] * 2, "seen": [[ID.bytes]] * 2, "any": ["1", "a"]}
