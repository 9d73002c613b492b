"""`--fill` on sources that are not plain files of events."""

import gc
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from tests.offline.daily.test_fill import Filled
from tests.offline.daily.test_index import read  # noqa: F401
from tests.support.days import DAY_MS, day_of, definitions, traffic
from tests.support.lake import FORMATS, Lake
from tests.support.shop import START_MS


@pytest.mark.parametrize("format", FORMATS)
def test_a_lake_table_is_indexed_a_data_file_at_a_time(tmp_path, read, format):  # noqa: F811
    lake, views = Lake(format, tmp_path / "lake"), pa.Table.from_pylist(traffic(10)["views"])
    for start in range(0, 8 * 24, 48):
        lake.append(views[start : start + 48])
    days = Filled(tmp_path, "backfill", project=definitions(id="id", path=str(lake.path)))
    days.fill()
    read.clear()

    lake.append(views[8 * 24 :])
    assert (days.fill(), read["rows"]) == ([], 0) and read["indexed"] <= 48
    lake.delete("id = 60")
    assert days.fill() == [2, 3, 4, 5]
    days.assert_as_new()


def test_a_database_is_compared_by_its_rows(tmp_path):
    def execute(statement, rows=((),)):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            database.executemany(statement, rows)

    execute("create table views (id integer, user text, seconds integer, t integer)")
    execute("insert into views values (:id, :user, :seconds, :t)", traffic(9)["views"])
    project = definitions(database=f"sqlite:///{tmp_path}/shop.db", table="views")
    del project["sources"]["views"]["path"]
    days = Filled(tmp_path, "backfill", project=project)
    days.fill()

    assert days.fill() == []
    gc.collect()  # Ends the read of a job that, unlike a command, has not exited.
    execute("update views set seconds = 0 where id = 60")
    assert days.fill() == [2, 3, 4]
    days.assert_as_new()


def test_a_snapshot_bears_only_on_the_days_on_which_it_is_in_force(tmp_path):
    def snapshot(day):
        return [{"item": item, "price": day + item, "t": START_MS + day * DAY_MS} for item in range(4)]

    project, rows = definitions(), traffic(9)
    project["sources"]["items"]["kind"] = "snapshots"
    del project["groups"]["item"]["ttl"]
    rows["items"] = [row for day in (0, 1, 2, 5, 6, 7) for row in snapshot(day)]
    days = Filled(tmp_path, "backfill", "files/csv", project, rows)
    days.fill()

    days.rows["items"] += snapshot(8)
    assert days.after_rewriting() == []
    days.row_at("items", 2, 0)["price"] = 99
    assert days.after_rewriting() == [2, 3, 4]
    (tmp_path / f"data/items/{day_of(6).replace('-', '')}.csv").unlink()
    assert days.fill() == [6]
    days.assert_as_new()
