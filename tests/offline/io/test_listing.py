"""Compressed files, stray files and Hive's folders, wherever a path starts."""

import bz2
import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.errors import InputError
from skewless.offline.io.writers.files import write_table
from skewless.offline.lookup.history import History
from tests.support.raw_files import read_raw
from tests.support.sources import columns_of, read_file, read_source, source_plan

PACKERS = {
    **{f"bzip2 -{level}": lambda data, level=level: bz2.compress(data, level) for level in (1, 5, 9)},
    **{f"gzip -{level}": lambda data, level=level: gzip.compress(data, level) for level in (0, 9)},
    "zstd -19": lambda data: pa.Codec("zstd", 19).compress(data, asbytes=True),
    "pzstd": lambda data: b"\x50\x2a\x4d\x18\x04\0\0\0size" + pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("pieces", [[b"n\n1\n2\n"], [b"", b"n\n1\n", b"2\n"], [b'{"n":1}\n', b'{"n":2}\n']])
def test_a_file_may_be_compressed_at_any_level_and_in_pieces(tmp_path, packer, pieces):
    content = b"".join(map(PACKERS[packer], pieces))
    assert columns_of(read_file(tmp_path, "data", content, columns={"n": "int64"})) == {"n": [1, 2]}


STRAYS = {
    "schema.pbtxt": 'feature {\n  name: "n"\n}\n',
    "schema.json": '{"n": "int64"}',
    "manifest": '{\n "entries": [{"url": "s3://a/b"}]\n}',
    "stats.json": '{"rows": 1}',
    "notes.txt": "Exported on Monday, by hand.\n",
    "part_0_$folder$": "",
}


@pytest.mark.parametrize("settings", [{}, {"format": "parquet"}])
@pytest.mark.parametrize("path", ["logs", "logs/*"])
def test_stray_files_beside_parquet_are_left_out(tmp_path, path, settings):
    write_table(pa.table({"n": [1]}), tmp_path / "logs/a.parquet")
    pq.write_table(pa.table({"n": [2]}), tmp_path / "logs/b")
    for name, content in STRAYS.items():
        (tmp_path / "logs" / name).write_text(content)
    assert read_raw(tmp_path / path).to_pydict() == {"n": [1, 2]}
    (tmp_path / "logs/older.txt").write_text("n\n3\n")
    plan = source_plan(tmp_path, path=path, columns={"n": "int64"}, **settings)
    history = History(plan)
    assert columns_of(history.read(plan.source("src"))) == {"n": [1, 2, 3]}
    assert len(history.warnings) == 4 and "notes.txt is left out" in history.warnings[1]


def test_a_file_beside_parquet_that_cannot_be_read_is_not_passed_over(tmp_path):
    write_table(pa.table({"n": [1]}), tmp_path / "logs/a.parquet")
    (tmp_path / "logs/older.txt").write_bytes(b"n,name\n2,caf\xe9\n")
    with pytest.raises(InputError, match=r"older\.txt:2: the text is not UTF-8.*\*\.parquet"):
        read_source(tmp_path, path="logs", columns={"n": "int64"})


@pytest.mark.parametrize(
    "path", ["", "/dt=2", "/dt=2/hour=3", "/dt=2/hour=3/a.parquet", "/dt=2/hour=3/*", "/dt=2/*/*"]
)
def test_partition_values_are_read_wherever_the_path_starts(tmp_path, path):
    write_table(pa.table({"n": [1], "Env": ["own"]}), tmp_path / "env=prod/dt=2/hour=3/a.parquet")
    rows = read_source(tmp_path, path=f"env=prod{path}", columns={"dt": "int64", "hour": "int64"})
    assert columns_of(rows) == {"dt": [2], "hour": [3]}


def test_a_folder_above_the_path_neither_adds_nor_hides_a_column(tmp_path):
    write_table(pa.table({"Env": ["own"]}), tmp_path / "env=prod/run=7/logs/a.parquet")
    assert read_raw(tmp_path / "env=prod/run=7/logs").schema.names == ["Env"]
    assert columns_of(read_source(tmp_path, path="env=prod/run=7/logs", columns={"env": "string"})) == {
        "env": ["own"]
    }
