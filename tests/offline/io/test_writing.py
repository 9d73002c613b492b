"""Results read back exactly, and appear whole or not at all."""

import json
import os
import random
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.errors import InputError, SkewlessWarning
from skewless.files.publishing import write_text
from skewless.offline.io.writers.files import write_table
from skewless.pipelines.columns.arrow import to_table
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, SCALAR_TYPES, STRING, list_of, map_of
from tests.support.columns import column_of, random_values
from tests.support.full_disk import files_limited_to
from tests.support.raw_files import read_raw
from tests.support.sources import columns_of, read_source

TYPES = [*SCALAR_TYPES, *map(list_of, SCALAR_TYPES), map_of(STRING, FLOAT64), map_of(INT64, list_of(STRING))]
TABLE = pa.table({"n": list(range(5000))})


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl"])
@pytest.mark.parametrize("length", [0, 200])
def test_every_type_reads_back_exactly(tmp_path, name, length):
    rng = random.Random(3)
    types = {f"c{place}": type for place, type in enumerate(TYPES)}
    values = {column: random_values(rng, type, length) for column, type in types.items()}
    table = to_table({column: column_of(values[column], type) for column, type in types.items()})
    write_table(pa.concat_tables([table[:7], table[7:]]), tmp_path / "new" / name)
    if name.endswith("csv"):
        values["c4"] = [text or None for text in values["c4"]]
    declared = {column: str(type) for column, type in types.items()}
    assert columns_of(read_source(tmp_path, path=f"new/{name}", columns=declared)) == values


def test_json_is_valid_for_whatever_passes_through(tmp_path):
    text = 'a"\\\n\t\x00é'
    table = pa.table(
        {
            text: pa.array([text, None]).dictionary_encode(),
            "x": [1.0, float("nan")],
            "day": [date(2024, 3, 1), None],
            "at": pa.array([1, None], pa.timestamp("ms", "Asia/Tokyo")),
            "price": [Decimal("1.10"), None],
            "ctx": [{"a": [1, None]}, None],
            "blob": [b"\xff", None],
            "nothing": [None, None],
        }
    )
    write_table(table, tmp_path / "out", "jsonl")
    first, second = map(json.loads, (tmp_path / "out").read_text("utf-8").splitlines())
    expected = [text, 1.0, "2024-03-01", "1970-01-01T00:00:00.001Z", 1.1, {"a": [1, None]}, "0xff", None]
    assert list(first.values()) == expected and isinstance(first["x"], float)
    assert second == dict.fromkeys(table.schema.names)
    write_table(table, tmp_path / "out.csv")
    assert read_raw(tmp_path / "out.csv")[text].to_pylist()[0] == text


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl"])
def test_a_failed_write_leaves_the_earlier_file(tmp_path, name):
    write_text("earlier", tmp_path / name)
    with pytest.raises(InputError, match="cannot write"), files_limited_to(1000):
        write_table(TABLE, tmp_path / name)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "earlier"


def test_an_empty_folder_is_filled_but_no_other_is_touched(tmp_path):
    for _ in range(2):
        write_table(TABLE, tmp_path)
    assert pq.read_table(tmp_path) == TABLE
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="it is a folder"):
        write_table(TABLE, tmp_path)
    with pytest.raises(InputError, match="cannot write"):
        write_table(TABLE, tmp_path / "mine.txt" / "out.csv")
    assert (tmp_path / "mine.txt").read_text() == "mine"


def test_a_link_and_the_permissions_survive(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_text("new", tmp_path / "link")
    assert (tmp_path / "real").read_text() == "new" and (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_text_that_looks_like_a_formula_is_kept_with_a_warning(tmp_path):
    table = pa.table({"query": ["=1+1"]})
    with pytest.warns(SkewlessWarning, match="'query'.*formula"):
        write_table(table, tmp_path / "out.csv")
    assert read_raw(tmp_path / "out.csv") == table
