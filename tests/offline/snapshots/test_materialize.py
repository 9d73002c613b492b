"""The store agrees with the snapshots, however they come, go and are restated between loads."""

import shutil

import pytest
import yaml

import skewless
from skewless.consistency.check.run import check
from skewless.offline.lookup.history import History
from skewless.offline.lookup.state_reader import StateReader
from tests.support.cli import summary_of
from tests.support.engines import checked
from tests.support.projects import write_project
from tests.support.snapshots import DAY, HOUR, START, World, date_of, price_project, write_prices


@pytest.fixture
def clock(monkeypatch):
    """The time of loads and requests, as a list of one that a test sets."""
    now_ms = [START + 40 * DAY]
    monkeypatch.setattr("skewless.jobs.admin.materialize.wall_clock_ms", lambda: now_ms[0])
    return now_ms


def load(folder, *options):
    return summary_of("materialize", folder, "--state", folder / "state", *options)


def served(plan, folder, clock, items):
    with skewless.Online(plan, folder / "state", clock=lambda: clock[0]) as online:
        return online.request("shop", {}, {"item": list(items)}).to_arrow()["price"].to_pylist()


def archived_rows(plan, folder):
    return sum(commit.row_count for commit in StateReader(folder / "state").commits_of(plan.source("items")))


def delete_day(folder, day):
    shutil.rmtree(folder / "items" / f"dt={date_of(day)}")


@pytest.mark.parametrize("seed", range(200, 210))
def test_daily_loads_with_retention_serve_the_references_values(tmp_path, clock, seed):
    world, state = World(tmp_path, seed, days=7), tmp_path / "state"
    kept_days, engine = world.random.choice([4, 5, 99]), ["--engine", "spill"] * (seed % 4 == 0)
    for day in range(world.days):
        world.write([day])
        for name, snapshots in world.snapshots.items():  # Retention spares the snapshot in force.
            arrived = [n for n, one in snapshots.items() if one.arrival_ms <= START + day * DAY]
            for old in range(min(day - kept_days + 1, max(arrived, default=0))):
                world.file(name, old).unlink(missing_ok=True)
        clock[0] = START + day * DAY
        load(tmp_path, *engine)
        requests = world.requests(clock[0] + HOUR, clock[0] + DAY - HOUR, 12)
        with skewless.Online(world.plan, state, clock=lambda: clock[0]) as online:
            found = []
            for request in requests:
                clock[0] = request["request_time"]
                candidates = {key: [value] for key, value in request.items() if key != "request_time"}
                found += world.found((answer := online.request("shop", {}, candidates)).to_arrow())
                online.won(answer)
        assert found == world.expected(requests)
    if kept_days > world.days:
        assert check(world.plan, "shop", state, History(world.plan)).passed


@pytest.mark.parametrize("kept_days", [1, 3])
def test_retention_stores_no_row_again(tmp_path, clock, kept_days):
    plan = price_project(tmp_path)
    for day in range(6):
        write_prices(tmp_path, day, {item: float(item) for item in range(day, 100)})
        if day >= kept_days:
            delete_day(tmp_path, day - kept_days)
        summary = load(tmp_path)
        assert (summary["sources"]["items"]["applied"], summary["warnings"]) == (1 if day else 100, [])
    assert archived_rows(plan, tmp_path) == 105
    assert served(plan, tmp_path, clock, [0, 4, 5]) == [None, None, 5]


def test_a_key_that_vanished_in_snapshots_that_were_never_loaded(tmp_path, clock):
    plan = price_project(tmp_path)
    write_prices(tmp_path, 0, {1: 1, 2: 2, 3: 3})
    load(tmp_path)
    delete_day(tmp_path, 0)
    write_prices(tmp_path, 9, {1: 1, 3: 4})
    load(tmp_path)
    assert served(plan, tmp_path, clock, [1, 2, 3]) == [1, None, 4]


@pytest.mark.parametrize("options", [[], ["--from", date_of(1), "--to", date_of(1)]], ids=["all", "one day"])
def test_a_snapshot_that_is_restated_comes_late_or_is_withdrawn(tmp_path, clock, options):
    plan = price_project(tmp_path)
    write_prices(tmp_path, 0, {1: 1, 2: 2})
    write_prices(tmp_path, 2, {1: 1, 2: 2, 3: 3})
    load(tmp_path)
    write_prices(tmp_path, 1, {1: 1000})
    load(tmp_path, *options)
    assert served(plan, tmp_path, clock, [1, 2, 3]) == [1, 2, 3]
    write_prices(tmp_path, 2, {1: 10})
    load(tmp_path, *options)
    assert served(plan, tmp_path, clock, [1, 2, 3]) == [10, None, None]
    delete_day(tmp_path, 2)
    delete_day(tmp_path, 1)
    load(tmp_path, *options)
    assert served(plan, tmp_path, clock, [1, 2, 3]) == [1, 2, None]


def test_the_summary_counts_rows_that_come_change_and_vanish(tmp_path, clock):
    def counts(day, prices):
        write_prices(tmp_path, day, prices)
        summary = load(tmp_path)["sources"]["items"]
        return summary["added"], summary["changed"], summary["removed"]

    price_project(tmp_path)
    assert counts(0, {1: 1, 2: 2, 3: 3, 4: 4, 5: 5}) == (5, 0, 0)
    assert counts(1, {1: 1, 2: 20, 3: 30}) == (0, 2, 2)
    assert counts(1, {1: 10, 2: 2, 3: 31, 4: 4, 6: 6}) == (2, 3, 0)
    assert counts(1, {1: 10, 2: 2, 4: 4}) == (0, 0, 2)


def test_no_files_leave_the_store_as_it_is(tmp_path, clock):
    plan = price_project(tmp_path)
    write_prices(tmp_path, 0, {1: 1})
    load(tmp_path)
    delete_day(tmp_path, 0)
    assert "has no snapshot" in " ".join(load(tmp_path)["warnings"])
    assert served(plan, tmp_path, clock, [1]) == [1]


@pytest.mark.parametrize("day", [0, 1], ids=["being written again", "new"])
def test_the_only_snapshot_is_judged_by_what_the_store_has(tmp_path, clock, day):
    plan = price_project(tmp_path)
    write_prices(tmp_path, 0, dict.fromkeys(range(200), 1))
    load(tmp_path)
    delete_day(tmp_path, 0)
    file = write_prices(tmp_path, day, dict.fromkeys(range(20), 2))
    assert "has 20 rows after 200" in " ".join(load(tmp_path)["warnings"])
    assert served(plan, tmp_path, clock, [0, 100]) == [1, 1]
    (file.parent / "_SUCCESS").touch()
    load(tmp_path)
    assert served(plan, tmp_path, clock, [0, 100]) == [2, None]


@pytest.mark.parametrize("kind", ["table", "snapshots"])
def test_a_key_that_vanishes_from_a_table_with_no_time(tmp_path, clock, kind):
    plan = price_project(tmp_path, kind=kind, time=None)
    for prices in [{1: 1, 2: 2, 3: 3}, {1: 1, 3: 4}, {1: 1, 2: 2, 3: 4}]:
        write_prices(tmp_path, 0, prices)
        load(tmp_path)
        assert served(plan, tmp_path, clock, [1, 2, 3]) == [prices.get(item) for item in (1, 2, 3)]


def test_apply_builds_a_new_group_after_retention(tmp_path):
    price_project(tmp_path)
    for day in range(3):
        write_prices(tmp_path, day, {item: 1.0 + item // 2 for item in range(day, 5)})
    load(tmp_path)
    delete_day(tmp_path, 0)
    definitions = yaml.safe_load((tmp_path / "skewless.yaml").read_text())
    for number, extra in enumerate([{}, {"ttl": "99999d"}]):
        group = {"source": "items", "key": ["item"], "features": {f"again{number}": {"column": "item"}}}
        definitions["groups"][f"more{number}"] = group | extra
        definitions["scenes"]["shop"]["features"].append(f"again{number}")
        plan = write_project(tmp_path, definitions)
        summary_of("apply", tmp_path, "--state", tmp_path / "state")
        with skewless.Online(plan, tmp_path / "state") as online:
            found = online.request("shop", {}, {"item": [0, 1, 2]}).to_arrow()
        assert (found["price"].to_pylist(), found[f"again{number}"].to_pylist()) == (
            [None, None, 2],
            [None, None, 2],
        )
        assert load(tmp_path)["sources"]["items"]["applied"] == 0


@pytest.mark.parametrize(
    ("asked_on", "loaded_days", "causes"),
    [(40, 2, {"late_data": 1}), (40, 3, {}), (1, 3, {"missing_offline": 2})],
    ids=["a late load", "in time", "before the oldest file"],
)
def test_what_check_finds_after_retention(tmp_path, clock, asked_on, loaded_days, causes):
    plan, days = price_project(tmp_path), [{1: 1, 2: 2, 3: 3}, {1: 1, 2: 2}, {1: 1, 2: 5}]
    clock[0] = START + asked_on * DAY
    for day in range(loaded_days):
        write_prices(tmp_path, day, days[day])
    load(tmp_path)
    with skewless.Online(plan, tmp_path / "state", clock=lambda: clock[0]) as online:
        online.won(online.request("shop", {}, {"item": [1, 2, 3]}))
    write_prices(tmp_path, 2, days[2])
    delete_day(tmp_path, 0)
    delete_day(tmp_path, 1)
    clock[0] += HOUR
    load(tmp_path)
    assert checked(plan, "shop", tmp_path / "state").to_json()["features"]["price"]["causes"] == causes
