"""A `table` that looks like snapshots is refused, and an ordinary change log is not."""

import random

import pytest

from skewless.errors import InputError
from tests.support.snapshots import DAY, START, price_project, write_prices


def written(folder, days):
    for day, rows in enumerate(days):
        write_prices(folder, day, rows)


@pytest.mark.parametrize(
    "days",
    [
        [{1: 1, 2: 2}, {1: 1}],
        [{1: 1, 2: 2, 3: 3}, {1: 1.5, 3: 3}, {1: 1.5, 3: 3, 4: 4}],
        [{item: day for item in range(5000) if (day, item) != (1, 2)} for day in range(2)],
        [dict.fromkeys({1, 2, 3, 4, 5} - {2 if day else 0}, day) for day in range(4)],
        [dict.fromkeys(range(2 + 20 * day, 102 + 20 * day), day) for day in range(4)],
    ],
    ids=["smallest", "small", "every value changes", "few keys that all change", "a fifth leave each day"],
)
def test_snapshots_with_a_vanishing_key_until_the_user_says_which(tmp_path, prices, days):
    written(tmp_path, days)
    table = price_project(tmp_path, kind="table")
    with pytest.raises(InputError, match=r"looks like full snapshots.*item=2 is gone at 2025-03-02"):
        prices(table, 2, [1])
    changelog = price_project(tmp_path, kind="changelog")
    assert changelog.fingerprint == table.fingerprint
    assert prices(changelog, 2, [1]) == ([days[0][2]], "")
    assert prices(price_project(tmp_path), 2, [0, 1]) == ([days[0][2], None], "")


@pytest.mark.parametrize("share", [0.01, 0.3, 0.7])
@pytest.mark.parametrize("days", [2, 20])
def test_a_full_load_and_daily_changes_are_a_table(tmp_path, prices, share, days):
    rng = random.Random(1)
    changed = [range(300), *(rng.sample(range(300), int(300 * share)) for _ in range(days - 1))]
    written(tmp_path, [dict.fromkeys(items, day) for day, items in enumerate(changed)])
    last = max(day for day, items in enumerate(changed) if 7 in items)
    assert prices(price_project(tmp_path, kind="table"), 7, [days]) == ([last], "")


def test_a_change_log_with_a_second_full_load_is_a_table(tmp_path, prices):
    written(tmp_path, [dict.fromkeys(range(100), 1)] * 2 + [{day: day} for day in range(2, 6)])
    assert prices(price_project(tmp_path, kind="table"), 3, [2, 5]) == ([1, 3], "")


def test_snapshots_that_only_grow_are_the_same_either_way(tmp_path, prices):
    written(tmp_path, [dict.fromkeys(range(50 + day), 1) for day in range(4)])
    assert prices(price_project(tmp_path, kind="table"), 51, range(4)) == ([None, None, 1, 1], "")


def test_a_log_that_repeats_its_rows_at_times_of_their_own_is_a_table(tmp_path, prices):
    rng = random.Random(2)
    rows = [{"at": START + rng.randrange(DAY // 4), "item": rng.randrange(5), "price": 1} for _ in range(400)]
    plan = price_project(tmp_path, kind="table", time={"column": "at", "unit": "ms"})
    assert prices(plan, 3, [0], {"items": rows}) == ([1], "")
