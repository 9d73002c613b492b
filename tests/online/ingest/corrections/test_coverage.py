"""Which rows a load corrects, and which it must leave alone."""

import pyarrow as pa
import pytest

import skewless

FIRST = [("a", "01T10", 1), ("b", "01T11", 2), ("c", "01T12", 4)]
SECOND = [("d", "02T10", 8), ("e", "02T12", 16)]


@pytest.fixture
def loaded(shop):
    shop.write("first", *FIRST)
    shop.write("second", *SECOND)
    assert shop.load() == {"added": 5}
    return shop


def test_a_corrected_amount_replaces_the_old_one(shop):
    for amount, counts in [(1000, {"added": 1}), (10, {"changed": 1}), (10, {}), (1000, {"changed": 1})]:
        shop.write("dt=2024-01-01/a", ("a", "01T10", amount))
        assert (shop.load(), shop.served()) == (counts, amount)


def test_added_changed_and_removed_rows_are_counted(loaded):
    loaded.write("first", ("a", "01T10", 100), ("b", "01T11", 2, 7), ("f", "01T13", 32))
    loaded.write("second", SECOND[0])

    assert loaded.load() == {"added": 1, "changed": 2, "removed": 2}
    assert (loaded.served(), loaded.served(user=7), loaded.warnings) == (140, 2, [])


def test_one_of_two_equal_events_can_be_removed(shop):
    shop.write("first", *[("", "01T10", 1)] * 3)
    shop.load()
    for left in (2, 1):
        shop.write("first", *[("", "01T10", 1)] * left)
        assert (shop.load(), shop.served()) == ({"removed": 1}, left)


@pytest.mark.parametrize("is_emptied", [False, True])
@pytest.mark.parametrize(("name", "rows"), [("first", FIRST), ("second", SECOND)])
def test_a_missing_or_empty_file_keeps_its_rows_until_asked(loaded, name, rows, is_emptied):
    loaded.write(name) if is_emptied else loaded.delete(name)

    for _ in range(2):
        assert (loaded.load(), loaded.served()) == ({"kept": len(rows)}, 31)
        assert f"missing or empty, from 2024-01-{rows[0][1]}" in loaded.warnings[0]
    assert loaded.load("--remove-missing") == {"removed": len(rows)}
    assert (loaded.served(), loaded.warnings) == (31 - sum(row[2] for row in rows), [])


def test_a_file_that_comes_back_is_corrected_like_any_other(loaded):
    loaded.delete("first")
    loaded.load()
    loaded.write("first", *FIRST[:2])

    assert (loaded.load(), loaded.served(), loaded.warnings) == ({"removed": 1}, 27, [])


def test_a_missing_part_of_a_day_is_not_replaced_by_the_other_parts(loaded):
    loaded.write("first-1", ("x", "01T10", 100), ("y", "01T12", 200))
    loaded.load()
    loaded.delete("first-1")
    loaded.write("first", ("a", "01T10", 1000), *FIRST[1:])
    loaded.write("next-hour", ("z", "01T13", 0))

    assert (loaded.load(), loaded.served()) == ({"added": 1, "changed": 1, "kept": 2}, 1330)


def test_a_straggler_in_a_new_file_does_not_replace_a_missing_day(loaded):
    loaded.write("first", *[(f"o{n}", f"01T1{n % 10}", 1) for n in range(40)])
    loaded.load()
    loaded.delete("first")
    loaded.write("third", ("late", "01T11", 100, 2), ("f", "03T10", 32))

    assert (loaded.load(), loaded.served()) == ({"added": 2, "kept": 40}, 96)


def test_files_that_are_rewritten_under_other_names_are_corrected(loaded):
    loaded.delete("first")
    loaded.delete("second")
    loaded.write("compacted", FIRST[0], ("c", "01T12", 400), SECOND[0])

    assert (loaded.load(), loaded.served(), loaded.warnings) == ({"changed": 1, "removed": 2}, 409, [])


def test_a_delta_table_is_corrected_whichever_files_it_drops(shop):
    deltalake, path = pytest.importorskip("deltalake"), shop.folder / "orders"
    for orders in (FIRST, SECOND, [("f", "03T10", 32)]):
        deltalake.write_deltalake(path, pa.Table.from_pylist(shop.rows(orders)), mode="append")
    shop.load()

    deltalake.DeltaTable(path).delete("amount = 32")
    deltalake.DeltaTable(path).update({"amount": "100"}, predicate="amount = 1")
    assert (shop.load(), shop.served(), shop.warnings) == ({"changed": 1, "removed": 1}, 130, [])
    deltalake.DeltaTable(path).optimize.compact()
    assert shop.load() == {}
    deltalake.DeltaTable(path).delete()
    assert (shop.load(), shop.served()) == ({"kept": 5}, 130)


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_whole_day_or_most_of_a_lake_table_can_be_deleted(shop, format):
    lake = pytest.importorskip("tests.support.lake").Lake(format, shop.folder)
    shop.definitions["sources"]["orders"]["path"] = "db/events"
    shop.define()
    for orders in ([(f"o{n}", f"01T1{n % 10}", 100) for n in range(40)], SECOND, [("f", "03T10", 32)]):
        rows = pa.Table.from_pylist(shop.rows(orders))
        lake.append(rows.set_column(1, "t", rows["t"].cast(pa.timestamp("us"))))
    shop.load()

    lake.delete("amount < 32")
    assert (shop.load("--from", "2024-01-02"), shop.served()) == ({"removed": 2}, 4032)
    lake.delete("amount = 100")
    assert (shop.load(), shop.served(), shop.warnings) == ({"removed": 40}, 32, [])
    lake.delete("amount = 32")
    assert [shop.load(), shop.load("--from", "2024-01-03")] == [{"kept": 1}] * 2


def test_a_file_may_be_restated_to_one_row_but_its_name_may_also_be_reused(shop):
    many = [(f"o{n}", f"01T1{n % 10}", 1) for n in range(40)]
    shop.write("today", *many)
    shop.load()
    shop.write("today", many[0])
    assert (shop.load(), shop.served(), shop.warnings) == ({"removed": 39}, 1, [])

    shop.write("today", *many)
    shop.load()
    shop.write("today", ("late", "01T11", 100, 2), *SECOND)
    assert (shop.load(), shop.served()) == ({"added": 3, "kept": 40}, 64)


def test_files_of_a_load_that_left_no_record_count_by_day(loaded):
    (loaded.state / "loads.json").unlink()
    loaded.delete("first")
    loaded.write("second", SECOND[0])

    assert (loaded.load(), loaded.served()) == ({"removed": 1, "kept": 3}, 15)


def test_live_events_stay_until_the_files_have_passed_them(loaded):
    loaded.ingest(("late", "01T11", 100))
    loaded.ingest(("ahead", "03T10", 200))
    assert (loaded.load(), loaded.served()) == ({}, 331)

    loaded.write("third", ("f", "03T09", 32), ("g", "03T11", 64))
    assert (loaded.load(), loaded.served()) == ({"added": 2, "removed": 2}, 127)


def test_live_events_stay_where_the_files_have_a_gap_or_do_not_reach_back(shop):
    shop.ingest(("before", "01T09", 100), ("no file", "03T10", 200), ("no hour", "04T11", 400))
    shop.write("first", *FIRST)
    shop.write("fourth-10", ("f", "04T10", 8))
    shop.write("fourth-12", ("g", "04T12", 16))

    assert (shop.load(), shop.served()) == ({"added": 5}, 731)
    assert shop.load("--from", "2024-01-03", "--remove-missing") == {"removed": 1}
    assert shop.served() == 531


def test_one_row_from_the_future_covers_no_live_event(loaded):
    with (loaded.folder / "orders/second.csv").open("a") as file:
        file.write("wrong,2099-01-01T10:00,0,1\n")
    loaded.ingest(("ahead", "02T13", 200))

    assert (loaded.load(), loaded.served()) == ({"added": 1}, 231)


def test_a_live_event_is_changed_by_its_version_in_the_files(loaded):
    loaded.ingest(("f", "03T10", 1000))
    loaded.write("third", ("f", "03T10", 10))

    assert (loaded.load(), loaded.served()) == ({"changed": 1}, 41)


def test_a_live_event_that_the_files_once_had_is_removed_with_its_row(loaded):
    loaded.ingest(last := ("f", "02T13", 1000))
    loaded.write("second", *SECOND, last)
    assert loaded.load() == {}
    loaded.write("second", *SECOND)

    assert (loaded.load(), loaded.served()) == ({"removed": 1}, 31)


def test_a_late_delivery_of_the_old_row_does_not_undo_its_correction(loaded):
    loaded.write("second", ("d", "02T10", 800))
    loaded.load()

    assert (loaded.ingest(*SECOND, ("d", "02T10", 800)), loaded.served()) == (0, 807)


@pytest.mark.parametrize("engine", ["local", "spill"])
def test_only_the_days_that_are_named_are_loaded(loaded, engine):
    loaded.write("first", *FIRST[:2])
    loaded.write("second", ("d", "02T10", 800))
    loaded.write("third", ("f", "03T10", 32))

    assert loaded.load("--from", "2024-01-02", "--engine", engine) == {"changed": 1, "removed": 1}
    assert (loaded.served(), loaded.warnings) == (807, [])
    assert loaded.load("--from", "2024-01-01", "--to", "2024-01-03") == {"added": 1, "removed": 1}
    assert loaded.served() == 835


def test_the_last_day_of_a_longer_file_can_be_removed_by_its_date(shop):
    shop.write("all", *FIRST, *SECOND)
    shop.load()
    shop.write("all", *FIRST)

    assert (shop.load("--from", "2024-01-02"), shop.served()) == ({"removed": 2}, 7)


def test_a_file_that_was_replaced_for_one_day_is_not_missing_for_the_next(shop):
    shop.write("old", *FIRST, *SECOND)
    shop.load()
    shop.delete("old")
    shop.write("new", *FIRST[1:], SECOND[0])

    assert [shop.load("--from", f"2024-01-0{day}") for day in (1, 2)] == [{"removed": 1}] * 2


def test_an_event_that_moves_into_the_named_days_leaves_its_old_day(shop_with_ids):
    shop = shop_with_ids
    shop.write("first", *FIRST)
    shop.load()
    shop.write("first", *FIRST[:2])
    shop.write("second", ("c", "02T01", 400))

    assert (shop.load("--from", "2024-01-02"), shop.served()) == ({"changed": 1}, 403)


def test_events_that_all_move_in_time_and_to_another_file_are_not_missing(shop_with_ids):
    shop = shop_with_ids
    shop.write("old", *FIRST)
    shop.load()
    shop.delete("old")
    shop.write("new", *[(id, f"{time}:30", amount) for id, time, amount in FIRST])

    assert (shop.load(), shop.served(), shop.warnings) == ({"changed": 3}, 7, [])


def test_a_table_with_no_time_follows_its_file(shop_with_ids):
    shop = shop_with_ids
    columns = {"user": "int64", "tier": "string"}
    shop.definitions["sources"] = {"users": {"kind": "table", "path": "users.csv", "columns": columns}}
    shop.definitions["groups"] = {
        "g": {"source": "users", "key": ["user"], "features": {"tier": {"column": "tier"}}}
    }
    shop.definitions["scenes"]["feed"]["features"] = ["tier"]
    shop.define()

    def load(rows):
        (shop.folder / "users.csv").write_text(f"user,tier\n{rows}")
        return shop.load(source="users"), [shop.served("tier", user) for user in (1, 2, 3)]

    assert load("1,a\n2,b\n") == ({"added": 2}, ["a", "b", None])
    with skewless.Online(shop.plan, shop.state) as online:
        online.ingest("users", [{"user": user, "tier": "live"} for user in (1, 2, 3)])
    assert load("1,a\n") == ({"changed": 1, "removed": 1}, ["a", None, "live"])
    assert load("") == ({"kept": 1}, ["a", None, "live"])
    assert load("1,c\n2,b\n") == ({"added": 1, "changed": 1}, ["c", "b", "live"])
