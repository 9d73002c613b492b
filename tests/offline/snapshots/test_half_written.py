"""A half-written snapshot is not used, and a whole one always is."""

import pyarrow as pa
import pytest

from skewless.errors import InputError
from tests.support.snapshots import date_of, price_project, write_prices, write_table


def catalog(day, size=200):
    return dict.fromkeys(range(size), float(day))


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize("day", [1, 2], ids=["between others", "newest"])
@pytest.mark.parametrize(
    "leftover",
    ["_temporary/0/x", "part-1.parquet._COPYING_", "part-1.parquet.tmp", "../_temporary/0/task/dt={}/x"],
)
def test_a_writers_leftovers(tmp_path, prices, leftover, day):
    files = [write_prices(tmp_path, one, catalog(one)) for one in range(3)]
    touch(files[day].parent / leftover.format(date_of(day)))
    found, warnings = prices(price_project(tmp_path), 0, range(3))
    assert found == [one - (one == day) for one in range(3)]
    assert f"dt={date_of(day)} is still being written" in warnings


def test_a_missing_marker_until_it_comes(tmp_path, prices):
    plan, files = price_project(tmp_path), [write_prices(tmp_path, day, catalog(day)) for day in range(3)]
    touch(files[0].parent / "_SUCCESS")
    touch(files[1].parent / "_SUCCESS")
    found, warnings = prices(plan, 0, [2])
    assert (found, "has no _SUCCESS file" in warnings) == ([1], True)
    touch(files[2].parent / "_SUCCESS")
    assert prices(plan, 0, [2]) == ([2], "")


def test_one_marker_does_not_make_all_need_one(tmp_path, prices):
    files = [write_prices(tmp_path, day, catalog(day)) for day in range(5)]
    touch(files[3].parent / "_SUCCESS")
    touch(tmp_path / "items" / "_SUCCESS")
    assert prices(price_project(tmp_path), 0, range(5)) == ([0, 1, 2, 3, 4], "")


@pytest.mark.parametrize("kept", [0, 3, 100])
@pytest.mark.parametrize("day", [1, 2])
def test_a_parquet_file_that_is_cut_short(tmp_path, prices, day, kept):
    for one in range(3):
        write_prices(tmp_path, one, catalog(one))
    file = write_prices(tmp_path, day, {900: 1.0}, "part-1.parquet")
    file.write_bytes(file.read_bytes()[:kept])
    found, warnings = prices(price_project(tmp_path), 0, range(3))
    assert found == [one - (one == day) for one in range(3)]
    assert "cut short" in warnings and "part-1.parquet" in warnings


def test_text_that_ends_within_a_line_only_if_the_writer_ends_its_lines(tmp_path, prices):
    plan, files = (
        price_project(tmp_path),
        [write_prices(tmp_path, day, {1: 125.0 + day}, "a.csv") for day in (0, 1)],
    )
    files[1].write_bytes(files[1].read_bytes()[:-2])
    assert prices(plan, 1, [1])[0] == [125]
    files[0].write_bytes(files[0].read_bytes()[:-1])
    assert prices(plan, 1, [1]) == ([12], "")


@pytest.mark.parametrize("cut", [2, 5], ids=["in a value", "before a cell"])
def test_text_that_is_cut_short_stays_unused_after_the_next_snapshot(tmp_path, prices, cut):
    files = [write_prices(tmp_path, day, {1: 125.0 + day}, "a.csv") for day in range(3)]
    files[1].write_bytes(files[1].read_bytes()[:-cut])
    assert prices(price_project(tmp_path), 1, range(3))[0] == [125, 125, 127]


@pytest.mark.parametrize(("last", "expected"), [(["eu", "us"], [0, 0, 2]), (["us"], [0, None, None])])
def test_a_part_is_missing_only_if_the_next_snapshot_has_it_again(tmp_path, prices, last, expected):
    for day, regions in enumerate([["eu", "us"], ["us"], last]):
        for region in regions:
            table = pa.table({"item": [int(region == "eu")], "price": [float(day)]})
            write_table(tmp_path / f"items/region={region}/dt={date_of(day)}/a.parquet", table)
    assert prices(price_project(tmp_path), 1, range(3))[0] == expected


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([200, 200, 20], [0, 1, 1]),
        ([200, 200, 0], [0, 1, 1]),
        ([200, 20, 200], [0, 0, 2]),
        ([200, 20, 21], [0, 1, 2]),
        ([200, 101, 52], [0, 1, 2]),
        ([9, 3, 1], [0, 1, 2]),
    ],
)
def test_far_fewer_rows_whichever_days_are_asked_for(tmp_path, prices, sizes, expected):
    plan = price_project(tmp_path)
    for day, size in enumerate(sizes):
        write_prices(tmp_path, 10 * day, catalog(day, size), "part-0.csv")
    found, warnings = prices(plan, 0, [0, 10, 20])
    assert (found, "seems half written" in warnings) == (expected, expected != [0, 1, 2])
    assert [prices(plan, 0, [day])[0][0] for day in (1, 11, 21)] == expected


def test_a_small_snapshot_is_whole_once_it_has_as_many_closed_files(tmp_path, prices):
    plan = price_project(tmp_path)
    write_prices(tmp_path, 0, catalog(0))
    write_prices(tmp_path, 0, {900: 0.0}, "part-1.parquet")
    write_prices(tmp_path, 1, catalog(1, 20))
    found, warnings = prices(plan, 50, [1])
    assert (found, "has 20 rows after 201" in warnings) == ([0], True)
    write_prices(tmp_path, 1, {900: 1.0}, "part-1.parquet")
    assert prices(plan, 50, [0, 1]) == ([0, None], "")


@pytest.mark.parametrize("size", [0, 20])
def test_a_small_snapshot_that_is_said_to_be_whole(tmp_path, prices, size):
    write_prices(tmp_path, 0, catalog(0))
    file = write_prices(tmp_path, 1, catalog(1, size), "part-0.csv")
    assert prices(price_project(tmp_path, max_shrink=1), 50, [0, 1]) == ([0, None], "")
    touch(file.parent / "_SUCCESS")
    assert prices(price_project(tmp_path), 50, [0, 1]) == ([0, None], "")


def test_a_small_snapshot_in_a_table_with_no_folders(tmp_path, prices):
    rows = [
        {"dt": date_of(day), "item": item, "price": day}
        for day, n in enumerate([200, 9])
        for item in range(n)
    ]
    found, warnings = prices(price_project(tmp_path), 50, [1], {"items": rows})
    assert (found, "has 9 rows after 200" in warnings) == ([0], True)


@pytest.mark.parametrize("layout", ["dt={date}/region={region}", "region={region}/dt={date}"])
def test_a_part_that_is_late(tmp_path, prices, layout):
    for day, region, item in [(0, "eu", 1), (0, "us", 2), (1, "us", 2)]:
        folder = tmp_path / "items" / layout.format(date=date_of(day), region=region)
        write_table(folder / "a.parquet", pa.table({"item": [item], "price": [float(day)]}))
        touch(folder / "_SUCCESS")
    found, warnings = prices(price_project(tmp_path), 1, [1])
    assert (found, "lacks region=eu" in warnings) == ([0], True)
    assert prices(price_project(tmp_path, where='region == "eu"'), 1, [1]) == ([0], "")


@pytest.mark.parametrize("layout", ["{}/part.parquet", "items_{}.parquet"])
def test_folders_and_files_named_by_their_date(tmp_path, prices, layout):
    for day in range(2):
        table = pa.table({"dt": [date_of(day)], "item": [1], "price": [float(day)]})
        file = write_table(tmp_path / "items" / layout.format(date_of(day).replace("-", "")), table)
    file.write_bytes(file.read_bytes()[:-9])
    assert prices(price_project(tmp_path), 1, [1])[0] == [0]


def test_no_finished_snapshot_is_an_error(tmp_path, prices):
    touch(write_prices(tmp_path, 0, catalog(0)).parent / "_temporary" / "x")
    with pytest.raises(InputError, match=r"no finished snapshot: .*dt=2025-03-01 is still being written"):
        prices(price_project(tmp_path), 0, [0])


def test_damage_behind_a_marker_is_an_error(tmp_path, prices):
    write_prices(tmp_path, 0, catalog(0))
    (file := write_prices(tmp_path, 1, catalog(1))).write_bytes(b"PAR1 and no more")
    touch(file.parent / "_SUCCESS")
    with pytest.raises(InputError, match=r"dt=2025-03-02/part-0\.parquet"):
        prices(price_project(tmp_path), 0, [1])


def test_a_table_with_no_time_has_no_earlier_snapshot_to_use(tmp_path, prices):
    plan, file = price_project(tmp_path, kind="table", time=None), write_prices(tmp_path, 0, catalog(0))
    touch(file.parent / "_temporary" / "x")
    with pytest.raises(InputError, match=r"source 'items' is half written: .*_temporary"):
        prices(plan, 0, [0])
    touch(file.parent / "_SUCCESS")
    assert prices(plan, 0, [0]) == ([0], "")
