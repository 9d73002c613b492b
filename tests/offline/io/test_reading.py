"""Messy files give the same rows as clean ones, or a message with the true line."""

import csv
import gzip
import json
import lzma
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.errors import InputError
from skewless.offline.io.readers import text_files
from skewless.offline.io.writers.files import write_table
from tests.support.raw_files import read_raw
from tests.support.sources import columns_of, read_file, read_source, source_plan

COLUMNS = {"user_id": "string", "price": "float64", "note": "string"}
EXPECTED = {"user_id": ["007", "7"], "price": [1.5, None], "note": ["café", None]}
CLEAN = "user_id,price,note\n007,1.5,café\n7,,\n"
LINES = '{"user_id":"007","price":1.5,"note":"café"}\n{"user_id":"7","price":null}\n'

MESSY = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf16": CLEAN.encode("utf-16"),
    "utf16 without a mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"'),
    "header spelling": CLEAN.replace("user_id,price", " User ID ,PRICE"),
    "title": 'Export, "March\nprice\n\n' + CLEAN,
    "padded title": "Export,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "cells of spaces": CLEAN + " ,\u00a0,\n",
    "spaces after commas": 'user_id, price, note\n007, 1.5, "café"\n7, , \n',
    "order and extras": ",note,price,user_id\n0,café,1.5,007\n1,,,7\n",
    "trailing commas": "user_id,price,note\n007,1.5,café,\n7,,,\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "json": LINES,
    "json utf16 crlf": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json gzip bom": gzip.compress(LINES.encode("utf-8-sig")),
    "json mixed types": LINES.replace('"7"', "7").replace("null", "NaN").replace("1.5", '"1.5"'),
    "json array": json.dumps([json.loads(line) for line in LINES.splitlines()], indent=1),
}


@pytest.mark.parametrize("form", MESSY)
def test_messy_files_read_as_the_clean_one(tmp_path, form):
    name = "a.json" if form.startswith("json") else "a.csv"
    assert columns_of(read_file(tmp_path, name, MESSY[form], columns=COLUMNS)) == EXPECTED


@pytest.mark.parametrize("form", ["title", "padded title", "separator hint", "tabs", "empty rows"])
def test_the_header_is_found_without_declared_columns(tmp_path, form):
    (tmp_path / "a.csv").write_text(MESSY[form], "utf-8")
    assert read_raw(tmp_path / "a.csv").to_pydict() == {**EXPECTED, "price": ["1.5", None]}


def test_decimal_commas_in_one_column_put_in_doubt_a_column_that_shows_no_mark(tmp_path):
    def prices(*cells, other="2,5"):
        content = "price;other\n" + "".join(f"{cell};{other}\n" for cell in cells)
        columns = {"price": "float64", "other": "float64"}
        return columns_of(read_file(tmp_path, "a.csv", content, columns=columns))["price"]

    assert prices("1.500", other="2.5") == [1.5]
    assert prices("1.500", "2.25") == [1.5, 2.25]
    with pytest.raises(InputError, match=r"a\.csv:2: column 'price': '1,500' is ambiguous"):
        prices("1,500")
    with pytest.raises(InputError, match=r"a\.csv: column 'price': '1\.500' is ambiguous.*'2,5' in 'other'"):
        prices("1.500")


def test_settings_settle_what_cannot_be_detected(tmp_path):
    content = "user_id:price:note\né:1,500:1.000\n".encode("cp1252")
    source = {"columns": {**COLUMNS, "note": "int64"}, "delimiter": ":"}
    with pytest.raises(InputError, match=r"a\.csv:2: the text is not UTF-8.*`encoding`"):
        read_file(tmp_path, "a.csv", content, **source)
    with pytest.raises(InputError, match=r"a\.csv:2: column 'price': '1,500' is ambiguous.*`decimal"):
        read_file(tmp_path, "a.csv", content, **source, encoding="cp1252")
    for mark, price, note in ((",", 1.5, 1000), (".", 1500.0, 1)):
        rows = read_file(tmp_path, "a.csv", content, **source, encoding="cp1252", decimal=mark)
        assert columns_of(rows) == {"user_id": ["é"], "price": [price], "note": [note]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'Title\nuser_id,price,note\n\na,1,"x\ny"\n\nb,oops,\n',
            "a.csv:7: column 'price': 'oops' is not",
        ),
        ("a.csv", 'user_id,price,note\n,,\na,1,"x\r\ny"\nb,oops,\n', "a.csv:5: column 'price'"),
        ("a.csv", CLEAN + "a,1\n", "a.csv:4: the header has 3 cells, but this row has 2"),
        ("a.csv", CLEAN + "a,1,5,x\n", "a.csv:4: .* this row has 4; .* needs quotes"),
        ("a.csv", CLEAN + 'a,1,"open\nb,2,x\n', "a.csv:4: a quoted cell"),
        ("a.csv", CLEAN + 'a,1,"open\nb,2,"x\n', "a.csv:4: a quoted cell"),
        ("a.csv", CLEAN.replace("price", "prize"), "no column 'price' in .*a.csv; did you mean 'prize'"),
        ("a.csv", "user_id,price,note,price\n", "more than one column could be 'price'"),
        ("a.jsonl", LINES + '\n{"price":"oops"}\n', "a.jsonl:4: column 'price': 'oops' is not"),
        ("a.jsonl", LINES + '{"price":', "a.jsonl:3: is not valid JSON"),
        ("a.jsonl", LINES + "null\n", "a.jsonl:3: None is not an object"),
        ("a.jsonl", LINES.encode() + b'{"note":"\xff"}', "a.jsonl:3: is not UTF-8"),
        ("a.jsonl", LINES + '{"note":' + "[" * 100_000, "a.jsonl:3: is nested too deeply"),
        ("a.jsonl", LINES.replace("note", "notes"), "no column 'note'.*did you mean 'notes'"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot read .*a.csv.gz"),
        ("a.parquet", b"PAR1 and then nothing", "cannot read .*a.parquet"),
        ("a.xlsx", b"PK\x03\x04", "Excel workbook; save it as CSV"),
    ],
    ids=lambda value: ascii(value)[-25:],
)
def test_bad_files_are_refused_with_the_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_file(tmp_path, name, content, columns=COLUMNS)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_quote_inside_a_cell_is_text(tmp_path, delimiter):
    content = 'user_id,price,note\na,1,5" disk\nb,2,7" disk\n'.replace(",", delimiter)
    assert columns_of(read_file(tmp_path, "a.csv", content, columns=COLUMNS))["note"] == [
        '5" disk',
        '7" disk',
    ]


@pytest.mark.parametrize("content", ["", "\n\n", "user_id,price,note", "user_id,price,note\n"])
def test_an_empty_file_is_fine(tmp_path, content):
    assert len(read_file(tmp_path, "a.csv", content, columns=COLUMNS)) == 0


@pytest.mark.parametrize("rare", [2**62 + 1, str(2**62 + 1)])
@pytest.mark.parametrize("usual", [1, 1.0])
def test_one_odd_json_value_among_many_is_read_exactly(tmp_path, rare, usual):
    records = [{"n": usual, "day": "2024-01-01", "ctx": {"a": 1}} for _ in range(1000)]
    records[501] = {"n": rare, "late": True, "ctx": {"b": 2}}
    columns = {"n": "int64", "day": "string", "late": "bool", "b": {"type": "int64", "from": "ctx.b"}}
    found = columns_of(read_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)), columns=columns))
    assert {name: values[500:502] for name, values in found.items()} == {
        "n": [1, 2**62 + 1],
        "day": ["2024-01-01", None],
        "late": [None, True],
        "b": [None, 2],
    }


def test_a_json_key_that_is_also_used_inside_other_objects_is_still_found(tmp_path):
    records = [{"ctx": {"n": 0}} for _ in range(1000)]
    records[501] = {"n": 5}
    rows = read_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)), columns={"n": "int64"})
    assert columns_of(rows)["n"][500:502] == [None, 5]


def test_a_nested_field_that_no_row_has_is_an_error(tmp_path):
    columns = {"r": {"type": "string", "from": "ctx.reqest"}}
    with pytest.raises(InputError, match=r"no column 'ctx\.reqest'.*did you mean 'ctx\.request'"):
        read_file(tmp_path, "a.jsonl", '{"ctx":{"request":"r"}}', columns=columns)


def test_a_kind_of_row_that_has_not_come_yet_is_an_empty_source(tmp_path):
    source = {"columns": {"amount": "float64"}}
    assert len(read_file(tmp_path, "a.jsonl", '{"type":"tap"}', **source, where='type == "order"')) == 0
    with pytest.raises(InputError, match="no column 'typ'"):
        read_file(tmp_path, "a.jsonl", '{"type":"tap"}', **source, where='typ == "order"')


def test_a_file_that_is_linked_to_is_read_once(tmp_path):
    write_table(pa.table({"n": [1]}), tmp_path / "logs/day=1/a.csv")
    (tmp_path / "logs/current").symlink_to("day=1")
    rows = read_source(tmp_path, path="logs", columns={"n": "int64", "day": "int64"})
    assert columns_of(rows) == {"n": [1], "day": [1]}


@pytest.mark.parametrize("charset", ["utf-8", "utf-16"])
def test_lines_keep_their_numbers_across_blocks(tmp_path, monkeypatch, charset):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 37)
    rows = read_file(tmp_path, "a.jsonl", ((LINES + "\n") * 5).encode(charset), columns=COLUMNS)
    assert columns_of(rows) == {name: values * 5 for name, values in EXPECTED.items()}
    assert rows.locate(9).endswith("a.jsonl:14")


@pytest.mark.parametrize("path", ["logs", "logs/*/*", "logs/**/*.*", "logs/day=*"])
def test_partitioned_folders_of_mixed_files(tmp_path, path):
    write_table(pa.table({"n": [1], "rare": ["x"]}), tmp_path / "logs/day=01%2F02/a.parquet")
    write_table(pa.table({"n": [2]}), tmp_path / "logs/day=__HIVE_DEFAULT_PARTITION__/b.csv")
    (tmp_path / "logs/day=01%2F02/_SUCCESS").write_text("done")
    (tmp_path / "logs/day=01%2F02/.a.parquet.crc").write_text("crc")
    rows = read_source(tmp_path, path=path, columns={"n": "int64", "day": "string", "rare": "string"})
    assert columns_of(rows) == {"n": [1, 2], "day": ["01/02", None], "rare": ["x", None]}
    assert rows.locate(0).endswith("a.parquet, row 1") and rows.locate(1).endswith("b.csv:2")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("a.cvs", "no such file.*did you mean 'a.csv'"),
        ("*.tsv", "no file matches"),
        ("ftp://a/b", "a URI starts with one of s3://"),
    ],
)
def test_a_path_that_leads_nowhere_is_an_error(tmp_path, path, message):
    (tmp_path / "a.csv").write_text(CLEAN, "utf-8")
    with pytest.raises(InputError, match=message):
        read_source(tmp_path, path=path, columns=COLUMNS)


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream, pq.ParquetWriter])
def test_typed_files_are_known_by_their_contents(tmp_path, writer):
    table = pa.table(EXPECTED)
    with writer(str(tmp_path / "data"), table.schema) as file:
        file.write_table(table)
    assert columns_of(read_source(tmp_path, path=(tmp_path / "data").as_uri(), columns=COLUMNS)) == EXPECTED


def test_json_passes_through_with_its_own_types(tmp_path):
    first = {"day": "2024-01-01", "n": 2**62 + 1, "x": 1, "mixed": 1, "ctx": {"a": [1]}, "none": {}}
    (tmp_path / "a.jsonl").write_text(json.dumps(first) + '\n{"x": 1.5, "mixed": "a"}')
    rows = read_raw(tmp_path / "a.jsonl").to_pylist()
    assert rows == [{**first, "mixed": "1", "none": "{}"}, {**dict.fromkeys(first), "x": 1.5, "mixed": "a"}]


def run_script(script, folder):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[3])}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_reading_and_writing_do_not_import_pandas(tmp_path):
    columns = {"n": "int64", "x": "float64", "tags": "list<string>", "m": "map<string, bool>"}
    source_plan(tmp_path, path="in", time={"column": "t", "zone": "Asia/Tokyo"}, columns=columns)
    record = {"t": "1 May 2024", "n": " 1", "x": "1,5", "tags": ["a"], "m": {"a": "yes"}}
    for name in ("a.csv", "b.jsonl", "c.parquet"):
        write_table(pa.Table.from_pylist([record]), tmp_path / "in" / name)
    script = """
import sys
from pathlib import Path
from skewless import load
from tests.support.raw_files import read_raw
from skewless.offline.io.writers import write_table
from skewless.offline.lookup.history import History
plan = load(".")
assert len(History(plan).read(plan.source("src"))) == 3
for name in ("a.csv", "b.jsonl", "c.parquet"):
    write_table(read_raw("in/b.jsonl"), Path(name))
assert "pandas" not in sys.modules
"""
    run_script(script, tmp_path)


def sqlite_file(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table events (user_id text)")


@pytest.mark.parametrize("settings", [{}, {"format": "csv"}, {"encoding": "latin-1"}])
@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (sqlite_file, "a SQLite database"),
        (lambda path: path.write_bytes(lzma.compress(CLEAN.encode())), "compressed with xz"),
    ],
)
def test_a_binary_file_is_called_what_it_is(tmp_path, write, kind, settings):
    write(tmp_path / "data")
    with pytest.raises(InputError, match=f"data is {kind}; save it as"):
        read_source(tmp_path, path="data", columns=COLUMNS, **settings)


def test_parquet_that_is_declared_as_text_is_called_parquet(tmp_path):
    write_table(pa.table(EXPECTED), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="is Parquet, but the source says `format: csv`"):
        read_source(tmp_path, path="a.parquet", columns=COLUMNS, format="csv")


def test_a_header_may_start_as_an_orc_file_does(tmp_path):
    assert len(read_file(tmp_path, "a.csv", "ORCID,n\n1,2\n", columns={"n": "int64"})) == 1


@pytest.mark.parametrize("charset", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_wins_over_the_declared_encoding(tmp_path, charset):
    rows = read_file(tmp_path, "a.csv", CLEAN.encode(charset), columns=COLUMNS, encoding="cp1252")
    assert columns_of(rows) == EXPECTED


def test_bytes_that_the_declared_encoding_lacks_are_placed(tmp_path):
    with pytest.raises(InputError, match=r"a\.csv:4: the text is not cp1252"):
        read_file(tmp_path, "a.csv", CLEAN.encode("cp1252") + b"a,1,\x81", columns=COLUMNS, encoding="cp1252")


def test_joined_json_files_may_each_have_a_mark(tmp_path):
    rows = read_file(tmp_path, "a.jsonl", LINES.encode("utf-8-sig") * 2, columns=COLUMNS)
    assert columns_of(rows) == {name: values * 2 for name, values in EXPECTED.items()}


def test_a_huge_cell_is_read_without_changing_the_csv_module(tmp_path):
    limit, cell = csv.field_size_limit(), "1.5," * 100_000
    (tmp_path / "a.csv").write_text("id,vector\n" + f'1,"{cell}"\n' * 3)
    assert read_raw(tmp_path / "a.csv").to_pydict() == {"id": ["1"] * 3, "vector": [cell] * 3}
    assert csv.field_size_limit() == limit < len(cell)


def test_a_header_is_found_below_any_number_of_blank_lines(tmp_path):
    rows = read_file(tmp_path, "a.csv", " \n" * 100 + CLEAN, columns=COLUMNS)
    assert columns_of(rows) == EXPECTED and rows.locate(0).endswith("a.csv:102")


def test_quotes_in_a_file_with_tabs_are_text_unless_they_enclose_a_cell(tmp_path):
    notes = ['"Best" disk', '"open', 'closed"', '"two\nlines"', '"a\tb"', "last"]
    content = "note\tn\n" + "".join(f"{note}\t{n}\n" for n, note in enumerate(notes))
    rows = read_file(tmp_path, "a.tsv", content, columns={"note": "string"})
    assert columns_of(rows)["note"] == ['"Best" disk', '"open', 'closed"', "two\nlines", "a\tb", "last"]
    assert rows.locate(5).endswith("a.tsv:8")


@pytest.mark.slow
def test_a_script_may_exit_right_after_reading(tmp_path):
    """Arrow's threads must hold no Python object by then. A long switch interval makes one that does late."""
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    script = """
import gc, os, sys
from skewless.feature_defs.plan import Location
from tests.support.raw_files import read_batches
gc.freeze()
for _ in range(50):
    if not os.fork():
        sys.setswitchinterval(0.05)
        list(read_batches(Location(("a.csv",)), ["a"]))
        sys.exit()
    assert os.wait()[1] == 0
"""
    run_script(script, tmp_path)
