"""CSV with no header, with a long delimiter, or with Spark's backslashes, reads as standard CSV does."""

import random

import pytest

from skewless.errors import InputError
from skewless.offline.io.readers import text_files
from tests.support.cli import run
from tests.support.projects import write_project
from tests.support.raw_files import read_raw
from tests.support.sources import columns_of, read_file

COLUMNS = {"user": "string", "item": "int64", "t": "int64"}
NAMES = ["user", "item", "rating", "t"]
EXPECTED = {"user": ["u1", "u2"], "item": [20, 21], "t": [978300760, 978302109]}
ROWS = "u1,20,5,978300760\nu2,21,,978302109\n"


@pytest.mark.parametrize("delimiter", [",", "\t", ";", "|", "::", "\x01"])
def test_a_file_with_no_header_keeps_its_first_row(tmp_path, delimiter):
    content = "\n" + ROWS.replace(",", delimiter)
    rows = read_file(tmp_path, "a.dat", content, columns=COLUMNS, names=NAMES)
    assert columns_of(rows) == EXPECTED and rows.locate(0).endswith("a.dat:2")
    by_place = {
        name: {"type": type, "from": f"column_{NAMES.index(name) + 1}"} for name, type in COLUMNS.items()
    }
    assert columns_of(read_file(tmp_path, "a.dat", content, columns=by_place, header=False)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("a,b,c,d\n" + ROWS, {"header": True}),
        ("User,Item,Rating,T\n" + ROWS, {}),
        (ROWS.replace("\n", ",\n"), {}),
        (ROWS.replace(",", ", "), {}),
        (ROWS.replace(",", "¦"), {"delimiter": "¦"}),
        (ROWS.replace(",", "|~|"), {"delimiter": "|~|"}),
        (ROWS.replace(",", " "), {"delimiter": " "}),
    ],
)
def test_names_are_given_to_the_columns_in_order(tmp_path, content, settings):
    assert (
        columns_of(read_file(tmp_path, "a.csv", content, columns=COLUMNS, names=NAMES, **settings))
        == EXPECTED
    )


def test_a_first_row_may_start_with_empty_cells(tmp_path):
    rows = read_file(tmp_path, "a.tsv", "\t20\t\t1\nu\t21\t\t\n", columns=COLUMNS, names=NAMES)
    assert columns_of(rows) == {"user": [None, "u"], "item": [20, 21], "t": [1, None]}


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (ROWS, {}, "a.csv seems to have no header.*u1,20,5,978300760.*`header: false`"),
        (ROWS, {"names": NAMES[:3]}, "`names` lists 3 columns, but the usual row has 4 cells parted by ','"),
        (ROWS + "u3,1,1\n", {"names": NAMES}, "a.csv:3: `names` has 4 cells, but this row has 3"),
        ("1;2,5\n2;3,5\n", {"header": False}, "may be parted by ',' or by ';'; set the `delimiter`"),
        ("user::item::t\na::1::2::3\n", {}, "a.csv:2: .* a cell that holds '::' needs quotes"),
        ('user,item,t\n"5\\" disk",1,2\n', {}, r"a.csv:2: .*set `escape: '\\'`"),
        ('user,item,t\na,1,2\n"5\\"",1,2\n"",1,2\n', {}, r"a.csv:3: .*set `escape: '\\'`"),
        ('user\titem\tt\n"5\\" disk"\t1\t2\n', {}, r"a.csv:2: .*set `escape: '\\'`"),
    ],
)
def test_a_layout_in_doubt_is_refused_with_the_setting_that_settles_it(tmp_path, content, settings, message):
    with pytest.raises(InputError, match=message):
        read_file(tmp_path, "a.csv", content, columns=COLUMNS, **settings)


def test_columns_cannot_be_named_by_a_row_of_data_unless_it_is_called_the_header(tmp_path):
    columns = {"user": {"type": "string", "from": "u1"}, "t": {"type": "int64", "from": "978300760"}}
    with pytest.raises(InputError, match="seems to have no header"):
        read_file(tmp_path, "a.csv", ROWS, columns=columns)
    assert len(read_file(tmp_path, "a.csv", ROWS, columns=columns, header=True)) == 1


@pytest.mark.parametrize("header", ["0,1,2", "item,0,1", "item,2023,2024", "item,2024-01-01,2024-01-02"])
def test_a_header_may_hold_numbers(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n{'a' if 'item' in header else 7},3,0.5\n")
    assert read_raw(tmp_path / "a.csv").schema.names == header.split(",")


def test_double_colons_part_cells_that_hold_other_delimiters_and_quotes(tmp_path):
    titles = ['"Great Performances" Cats (1998)', "Part 2: More, and More", '"a::b"']
    content = "".join(f"{n}::{title}::Musical|Drama\n" for n, title in enumerate(titles))
    rows = read_file(
        tmp_path, "movies.dat", content, columns={"title": "string"}, names=["n", "title", "genres"]
    )
    assert columns_of(rows)["title"] == [*titles[:2], "a::b"]


def as_spark_writes(cell, delimiter):
    needs_quotes = any(mark in cell for mark in (delimiter, '"', "\n"))
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"' if needs_quotes else cell


@pytest.mark.parametrize("delimiter", [",", "\t", "::"])
def test_any_text_survives_sparks_escapes(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 200)
    rng, pieces = random.Random(1), ["a", "\\", '"', "\n", " b", delimiter]
    cells = ["x", *("".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(400))]
    content = "".join(delimiter.join([*[as_spark_writes(cell, delimiter)] * 2, "1\n"]) for cell in cells)
    settings = {"names": ["a", "b", "n"], "escape": "\\", "delimiter": delimiter}
    rows = read_file(
        tmp_path, "a.csv", content, columns={"a": "string", "b": "string", "n": "int64"}, **settings
    )
    assert columns_of(rows) == {"a": cells, "b": cells, "n": [1] * len(cells)}


def test_a_backslash_that_escapes_nothing_is_text(tmp_path):
    content = 'user,n\n"C:\\temp, \\"new\\"",1\n'
    rows = read_file(tmp_path, "a.csv", content, columns={"user": "string"}, escape="\\")
    assert columns_of(rows) == {"user": ['C:\\temp, "new"']}


@pytest.mark.parametrize(("cell", "delimiter"), [('{"a":1}', "\t"), ("ORCA", "\x01")])
def test_a_first_cell_is_not_taken_for_the_start_of_another_format(tmp_path, cell, delimiter):
    rows = read_file(
        tmp_path,
        "a.tsv" if delimiter == "\t" else "000000_0",
        f"{cell}{delimiter}1\n",
        names=["a", "n"],
        columns={"a": "string"},
    )
    assert columns_of(rows) == {"a": [cell]}


def test_a_backslash_before_a_closing_quote_is_text_by_default(tmp_path):
    rows = read_file(tmp_path, "a.csv", 'user,n\n"C:\\dir\\",1\n', columns={"user": "string"})
    assert columns_of(rows) == {"user": ["C:\\dir\\"]}


@pytest.mark.parametrize("engine", ["local", "spill"])
def test_a_sources_own_file_is_read_as_declared_when_it_holds_the_requests(tmp_path, engine):
    (tmp_path / "log.dat").write_text("u1~20~5~978300760\nu1~21~~978302109\n")
    time = {"column": "t", "unit": "s"}
    source = {"kind": "events", "path": "log.dat", "names": NAMES, "delimiter": "~", "time": time}
    group = {"source": "log", "key": ["user"], "features": {"n": {"agg": "count", "windows": ["7d"]}}}
    scene = {"request": {"user": "string"}, "features": ["n_7d"]}
    sources = {"log": {**source, "columns": {"user": "string"}}}
    write_project(tmp_path, {"sources": sources, "groups": {"g": group}, "scenes": {"main": scene}})
    rows, out = ("--rows", tmp_path / "log.dat", "--time-column", "t"), tmp_path / "out.csv"
    run("backfill", tmp_path, "--scene", "main", *rows, "--out", out, "--engine", engine)
    assert read_raw(out).select(["item", "n_7d"]).to_pydict() == {"item": ["20", "21"], "n_7d": ["0", "1"]}
