"""Files that reach further than they are complete remove no live row."""

import pytest

from tests.support.cli import run


def orders(shard, first_hour, end_hour, day=1):
    """An order of amount 1 every ten minutes. They are all of the user `shard`."""
    times = (f"{day:02}T{hour:02}:{tens}{shard}" for hour in range(first_hour, end_hour) for tens in range(6))
    return [(f"o{time}", time, 1, shard) for time in times]


def test_a_shard_that_is_behind_keeps_its_live_events(shop):
    shop.ingest(*orders(1, 0, 12), *orders(2, 0, 12), ("bot", "01T01:05", 1000, 2))
    shop.write("one", *orders(1, 0, 3))
    shop.write("two", *orders(2, 0, 12))

    assert (shop.load(), shop.served(), shop.served(user=2)) == ({"removed": 1}, 72, 72)
    shop.write("one", *orders(1, 0, 12))
    assert (shop.load(), shop.served()) == ({}, 72)


@pytest.mark.parametrize("absent_hour", [1, 2])
def test_a_shard_that_lacks_an_hour_keeps_its_live_events(shop, absent_hour):
    shop.ingest(*orders(1, 0, 3), *orders(2, 0, 3))
    for shard, hour in {(shard, hour) for shard in (1, 2) for hour in range(3)} - {(1, absent_hour)}:
        shop.write(f"shard={shard}/{hour}", *orders(shard, hour, hour + 1))

    assert (shop.load(), shop.served()) == ({}, 18)


def test_a_shard_is_not_waited_for_for_ever(shop):
    shop.ingest(("bot", "02T01:05", 1000, 2))
    shop.write("one", *orders(1, 0, 3))
    for day in range(1, 9):
        shop.write(f"two-{day}", *orders(2, 0, 2, day))
    assert "removed" not in shop.load()

    shop.write("two-9", *orders(2, 0, 2, 9))
    assert shop.load() == {"added": 12, "removed": 1}


@pytest.mark.parametrize("time", ["05T00:00", "05T23:00", "06T10:00", "30T10:00", "01T10:00"])
@pytest.mark.parametrize("has_own_file", [False, True])
def test_a_stray_row_covers_no_live_event(shop, time, has_own_file):
    shop.ingest(*orders(1, 4, 18, day=5))
    stray = [("stray", time, 1, 2)]
    shop.write("day", *orders(1, 6, 16, day=5), *([] if has_own_file else stray))
    shop.write("other", *(stray if has_own_file else []))

    assert (shop.load(), shop.served()) == ({"added": 1}, 84)


def test_a_sample_covers_no_live_event(shop):
    shop.ingest(*orders(1, 0, 12))
    shop.write("sample", *orders(1, 0, 12)[::3])

    assert (shop.load(), shop.served()) == ({}, 72)


def test_apply_removes_no_live_event(shop):
    shop.ingest(*orders(1, 0, 2), ("only live", "01T01:05", 1000))
    shop.write("day", *orders(1, 0, 3))
    features = shop.definitions["groups"]["spending"]["features"]
    features["most"] = {"agg": "max", "of": "amount", "windows": ["all"]}
    shop.define()
    run("apply", shop.folder, "--state", shop.state)

    assert shop.served() == 1018
    assert (shop.load(), shop.served()) == ({"removed": 1}, 18)


def test_a_live_update_of_a_table_outlasts_later_rows_of_other_keys(shop_with_ids):
    shop = shop_with_ids
    shop.definitions["sources"]["orders"] |= {"kind": "table"}
    shop.definitions["groups"]["spending"]["features"] = {"spent_all": {"column": "amount"}}
    shop.define()
    shop.write("prices", ("a", "01T10", 1))
    shop.load()
    shop.ingest(("b", "01T11", 2))
    shop.write("prices", ("a", "01T10", 1), ("c", "01T12", 3, 2))

    assert (shop.load(), shop.served()) == ({"added": 1}, 2)
    assert (shop.load("--remove-missing"), shop.served()) == ({"removed": 1}, 1)


@pytest.mark.parametrize("is_emptied", [False, True])
def test_a_missing_shard_is_not_replaced_by_one_that_has_grown(shop, is_emptied):
    shop.write("one", *orders(1, 0, 6))
    shop.write("two", *orders(2, 0, 4))
    shop.load()
    shop.write("one") if is_emptied else shop.delete("one")
    shop.write("two", *orders(2, 0, 8))

    assert [shop.load(), shop.load(), shop.served()] == [{"added": 24, "kept": 36}, {"kept": 36}, 36]
    assert (shop.load("--remove-missing"), shop.served()) == ({"removed": 36}, 0)


def test_a_missing_shard_is_not_replaced_by_one_that_was_rewritten(shop):
    for shard in (1, 2):
        shop.write(f"shard={shard}/old", *orders(shard, 0, 6))
    shop.load()
    for shard in (1, 2):
        shop.delete(f"shard={shard}/old")
    shop.write("shard=2/new", *orders(2, 0, 6))

    assert (shop.load(), shop.served()) == ({"kept": 36}, 36)


def test_loading_only_a_new_shard_keeps_the_others(shop):
    shop.write("one", *orders(1, 0, 6))
    shop.load()
    shop.write("../two", *orders(2, 0, 6))

    assert shop.load("--source", f"orders={shop.folder}/two.csv") == {"added": 36, "kept": 36}
    assert shop.served() == 36


def test_a_rewritten_folder_may_lose_as_many_rows_as_one_part_had(shop):
    for shard in (1, 2, 3):
        shop.write(f"day/old-{shard}", *orders(shard, 0, 6))
    shop.load()
    for shard in (1, 2, 3):
        shop.delete(f"day/old-{shard}")
    shop.write("day/new", *orders(2, 0, 6), *orders(3, 0, 6))

    assert (shop.load(), shop.served(), shop.warnings) == ({"removed": 36}, 0, [])


@pytest.mark.parametrize(("folder", "served"), [("dt=1", 36), ("inbox", 72)])
def test_an_overwritten_partition_replaces_its_rows_even_if_every_time_has_changed(shop, folder, served):
    """In any other folder, the new file may as well be another shard's."""
    shop.write(f"{folder}/old", *orders(1, 0, 6))
    shop.load()
    shop.delete(f"{folder}/old")
    moved = [(f"new-{id}", f"{time[:-1]}7", amount, user) for id, time, amount, user in orders(1, 0, 6)]
    shop.write(f"{folder}/new", *moved)
    shop.load()

    assert shop.served() == served
