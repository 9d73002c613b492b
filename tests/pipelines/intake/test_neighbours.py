"""A value never depends on the rows beside it."""

import csv
import io
import json
import random

import pyarrow as pa
import pytest

from skewless.errors import InputError
from skewless.offline.lookup.history import History
from skewless.pipelines.intake.source_intake import source_rows
from tests.support.sources import columns_of, read_file, read_source, source_plan

NUMBERS = [
    *(
        "1,500",
        "1.500",
        "2,5",
        "2.5",
        "7",
        "1.234,5",
        "1,234.5",
        "1.234.567",
        "1,234,567",
        "0,500",
        "1 234,567",
    ),
    *(
        "12 000",
        "-1,500",
        " 3 ",
        "+4",
        "1e3",
        "1,5e3",
        "1.",
        ".5",
        "007",
        "0x10",
        "1_000",
        "inf",
        "nan(1)",
        "NULL",
    ),
    *(
        "9007199254740993",
        "1e999",
        "--1",
        "1f",
        7,
        2.5,
        7.0,
        -0.0,
        2**53 + 1,
        2**70,
        1e21,
        10**15,
        True,
        None,
    ),
]
FLAGS = ["true", "TRUE", "tRuE", "0", "1", "1.0", "1,0", "1,000", "y", "off", "2", True, 0, 1.0, 2, None]
TIMES = [
    *(
        "25/03/2024",
        "03/25/2024",
        "03/04/2024",
        "04/04/2024",
        "2024-03-01",
        "2024-03-01T08",
        "2024-03-01 08:00",
    ),
    *("2024-03-01T08:00:00Z", "2024-03-01T08:00:00+02", "2024-03-01T08:00:00.1239", "2024-03-01T24:00:00"),
    *(
        "2024-03-01T08:00:60",
        "2024-03-01T0800",
        "2024-03-01T08:00:00+0230",
        "1969-12-31T23:59:59.9999",
        "20240301",
    ),
    *("2024-03-31 02:30", "1700000000", "1700000000.5", "-5", 20240301, 1700000000, 1700000000123, 1.5, None),
]
LISTS = [
    '["1,500"]',
    '["2,5"]',
    "[1.5]",
    "1|2",
    "1,2",
    "[]",
    [1, 2],
    [1.5],
    ["2.5", 2**53 + 1],
    [],
    [None],
    None,
]
COLUMNS = [
    *(({"type": type}, NUMBERS) for type in ("int64", "float64", "string")),
    ({"type": "bool"}, FLAGS),
    *(
        ({"type": "timestamp", **settings}, TIMES)
        for settings in ({}, {"unit": "s"}, {"format": "%Y%m%d"}, {"zone": "Europe/Berlin"})
    ),
    *(({"type": f"list<{type}>"}, LISTS) for type in ("float64", "string")),
]


def read(plan, folder, form, values):
    """The value of each row that is good, by its place. None if the rows are refused together."""
    rows = [{"n": place, "x": value} for place, value in enumerate(values)]
    if form == "jsonl":
        (given := folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    elif form == "csv":
        csv.writer(text := io.StringIO()).writerows([("n", "x"), *enumerate(values)])
        (given := folder / "a.csv").write_text(text.getvalue())
    else:
        given = rows
    try:
        columns = columns_of(History(plan, {"src": given}).read(plan.source("src")))
    except InputError as error:
        assert "ambiguous beside" in str(error) or "falls in 1970" in str(error)
        return None
    return dict(zip(columns["n"], columns["x"], strict=True))


@pytest.mark.parametrize("form", ["dicts", "jsonl", "csv"])
@pytest.mark.parametrize(("column", "pool"), COLUMNS, ids=[str(column) for column, _ in COLUMNS])
def test_a_value_reads_the_same_alone_and_in_any_company(tmp_path, form, column, pool):
    plan, rng = source_plan(tmp_path, columns={"n": "int64", "x": column}, max_bad_rows=1), random.Random(0)
    alone = [read(plan, tmp_path, form, [value]) for value in pool]
    places = [place for place, found in enumerate(alone) if found is not None]
    compared = 0

    for chosen in [places, *([place, rng.choice(places)] for place in places for _ in range(2))]:
        if (together := read(plan, tmp_path, form, [pool[place] for place in chosen])) is not None:
            expected = {row: alone[place][0] for row, place in enumerate(chosen) if alone[place]}
            assert together == expected, [pool[place] for place in chosen]
            compared += 1
    assert compared > len(places)


@pytest.mark.parametrize("other", ["2,5", "2.5", "1,234.5", "7"])
@pytest.mark.parametrize("type", ["float64", "list<float64>"])
def test_a_comma_before_three_digits_needs_the_declared_mark(tmp_path, type, other):
    leaf = source_plan(tmp_path, columns={"x": type}).source("src")
    wrap = (lambda value: [value]) if type.startswith("list") else (lambda value: value)

    with pytest.raises(InputError, match=r"row 1: column 'x': '1,500' is ambiguous.*`decimal"):
        source_rows(leaf, {"x": [wrap("1,500"), wrap(other)]})
    for decimal, expected in (",", 1.5), (".", 1500):
        rows = source_rows(leaf, {"x": [wrap("1,500"), wrap(2.5)]}, decimal=decimal).rows
        assert columns_of(rows) == {"x": [wrap(expected), wrap(2.5)]}


@pytest.mark.parametrize("other", ["2,5", "1.234.567"])
def test_a_point_before_three_digits_is_refused_if_any_file_has_decimal_commas(tmp_path, other):
    (tmp_path / "a.csv").write_text("x;y\n1.500;1\n")
    source = {"path": "*.csv", "columns": {"x": "float64"}, "max_bad_rows": 1}
    assert columns_of(read_source(tmp_path, **source)) == {"x": [1.5]}
    (tmp_path / "b.csv").write_text(f"x;y\n{other};1\n")

    with pytest.raises(InputError, match=rf"a\.csv: column 'x': '1\.500' is ambiguous.*'{other}'.*`decimal"):
        read_source(tmp_path, **source)
    assert columns_of(read_source(tmp_path, **source, decimal=","))["x"][0] == 1500


def test_each_row_may_nest_a_path_in_its_own_way(tmp_path):
    leaf = source_plan(tmp_path, columns={"x": {"type": "int64", "from": "a.b"}}).source("src")

    assert columns_of(source_rows(leaf, [{"a": {"b": 1}}, {"a.b": 2}]).rows) == {"x": [1, 2]}


@pytest.mark.parametrize("other", ["plain", '5" disk', '"Up" again', '"open', 'shut"'])
def test_quotes_in_one_row_of_a_tsv_file_say_nothing_of_another(tmp_path, other):
    content = f'n\tx\n1\t"say ""hi"""\n2\t"two\nlines"\n3\t"stray\n4\t{other}\n'

    rows = read_file(tmp_path, "a.tsv", content, columns={"n": "int64", "x": "string"})

    assert columns_of(rows) == {"n": [1, 2, 3, 4], "x": ['say "hi"', "two\nlines", '"stray', other]}


@pytest.mark.parametrize("first", ["1,a", "1, a"])
def test_the_header_alone_says_whether_a_space_follows_each_comma(tmp_path, first):
    rows = read_file(tmp_path, "a.csv", f"n, x\n{first}\n2, b\n", columns={"x": "string"})

    assert columns_of(rows) == {"x": ["a", "b"]}


def test_a_null_that_made_floats_of_a_column_of_dates_changes_none(tmp_path):
    leaf = source_plan(tmp_path, columns={"x": {"type": "timestamp", "format": "%Y%m%d"}}).source("src")

    assert columns_of(source_rows(leaf, pa.table({"x": [19710101.0, None]})).rows) == {
        "x": [31_536_000_000, None]
    }
