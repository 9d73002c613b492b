import random

import pytest

import skewless
from skewless.errors import InputError
from skewless.jobs.admin.replay import replay
from skewless.offline.lookup.history import History
from skewless.offline.lookup.requests import request_rows
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.columns.arrow import to_arrow
from tests.support.projects import write_project

SCENE = {
    "request": {"user": "string"},
    "candidate": {"item": "int64"},
    "features": ["user_shows_1h", "item_shows_1h", "item_price"],
    "win": {"score": "float64"},
    "impressions": {"source": "shows", "within": "1h"},
}
DEFINITIONS = {
    "sources": {
        "shows": {
            "kind": "events",
            "path": "shows.jsonl",
            "time": {"column": "t", "unit": "ms"},
            "arrival": {"column": "got", "unit": "ms"},
            "id": "event",
            "columns": {"event": "int64", "request_id": "string", "user": "string", "item": "int64"},
        },
        "items": {"kind": "table", "path": "items.jsonl", "columns": {"item": "int64", "price": "float64"}},
    },
    "groups": {
        "users": {
            "source": "shows",
            "key": ["user"],
            "features": {"user_shows": {"agg": "count", "windows": ["1h"]}},
        },
        "seen": {
            "source": "shows",
            "key": ["item"],
            "features": {"item_shows": {"agg": "count", "windows": ["1h"]}},
        },
        "profile": {"source": "items", "key": ["item"], "features": {"item_price": {"column": "price"}}},
    },
    "scenes": {"s": SCENE, "bare": {"request": {"user": "string"}, "features": ["user_shows_1h"]}},
}
ITEMS = [{"item": 1, "price": 10.0}, {"item": 2, "price": 20.0}]


def show(event, t, got=None, request_id="r", user="u", item=1):
    return {"event": event, "t": t, "got": got or t, "request_id": request_id, "user": user, "item": item}


def row(request_id, time, item=1, user="u", **others):
    return {"request_id": request_id, "request_time": time, "user": user, "item": item, **others}


def play(folder, rows, shows=(), scene="s", items=ITEMS):
    plan = write_project(folder, DEFINITIONS, {"shows": list(shows), "items": items})
    given = None if rows is None else request_rows(plan.scene(scene), rows)
    return plan, replay(plan, scene, given, folder / "state", History(plan))


def logs_in(folder):
    [logs] = StateReader(folder / "state").logs("s")
    return logs


@pytest.mark.filterwarnings("ignore:.*falls in 1970")
@pytest.mark.parametrize("seed", range(5))
def test_unsorted_rows_with_late_and_repeated_events_are_served_as_a_backfill_gives_them(tmp_path, seed):
    rng = random.Random(seed)
    users, items = ["u", "v", None], [1, 2, 3, None]
    times = [rng.randint(1, 40) for _ in range(60)]
    shows = [
        show(rng.randrange(45), t, max(1, t + rng.randint(-3, 9)), "r", rng.choice(users), rng.choice(items))
        for t in times
    ]
    rows = [
        row(rng.choice("ab"), 5 * rng.randint(1, 7), rng.choice(items), rng.choice(users)) for _ in range(80)
    ]

    plan, replayed = play(tmp_path, rows, shows)

    assert replayed.table.equals(skewless.backfill(plan, "s", rows))
    assert replayed.summary["requests"] == len(
        {(r["request_id"], r["request_time"], r["user"]) for r in rows}
    )
    assert replayed.summary["ingested"]["shows"] == len({event["event"] for event in shows})


def test_each_request_pins_exactly_the_rows_that_had_arrived(tmp_path):
    shows = [show(event, 1, got) for event, got in enumerate([5, 10, 11, 15, 20, 21, 99])]

    plan, _ = play(tmp_path, [row("b", 20), row("a", 10), row("c", 20)], shows)

    archived = StateReader(tmp_path / "state").archived(plan.source("shows"))
    seen = [sorted(archived.arrival_ms[archived.commit <= pin]) for pin in logs_in(tmp_path).requests.pin]
    assert seen == [[5, 10], [5, 10, 11, 15, 20], [5, 10, 11, 15, 20]]
    assert len(archived) == len(shows)


def test_only_winners_are_logged_each_with_its_own_win_values(tmp_path):
    rows = [
        row("b", 20, 1, won=False, score=0.1),
        row("a", 10, 1, won=False, score=0.2),
        row("a", 10, 2, won=True, score=0.3),
        row("c", 30, 3, won=None, score=0.4),
        row("b", 20, 4, won=True, score=0.5),
    ]

    play(tmp_path, rows)

    wins = logs_in(tmp_path).wins
    logged = [
        to_arrow(column).to_pylist()
        for column in (wins.request_id, wins.columns["item"], wins.columns["score"])
    ]
    assert logged == [["a", "b"], [2, 4], [0.3, 0.5]]


def test_rows_with_no_request_id_are_each_a_request(tmp_path):
    _, replayed = play(tmp_path, [{"request_time": 10, "user": "u", "item": item} for item in (1, 2)])

    assert replayed.summary["winners"] == 2
    assert to_arrow(logs_in(tmp_path).requests.request_id).to_pylist() == ["row-1", "row-2"]


def test_a_scene_with_no_candidates_makes_a_call_of_every_row(tmp_path):
    _, replayed = play(tmp_path, [row("a", 10), row("a", 10), row("b", 3)], [show(1, 5)], scene="bare")

    assert replayed.table["user_shows_1h"].to_pylist() == [1, 1, 0]
    assert replayed.summary["requests"] == 3


def test_impressions_stand_in_as_requests_made_at_their_first_impression(tmp_path):
    shows = [show(1, 30, item=2), show(2, 10), show(3, 40), show(4, 50, request_id="next")]

    _, replayed = play(tmp_path, None, shows)

    assert logs_in(tmp_path).requests.time_ms.tolist() == [10, 50]
    assert replayed.table["item"].to_pylist() == [1, 2, 1]
    assert replayed.table["user_shows_1h"].to_pylist() == [0, 0, 3]


def test_an_impression_with_no_request_id_is_a_request_of_its_own(tmp_path):
    _, replayed = play(tmp_path, None, [show(1, 10, request_id=None), show(2, 20, request_id=None)])

    assert logs_in(tmp_path).requests.time_ms.tolist() == [10, 20]
    assert replayed.table["user_shows_1h"].to_pylist() == [0, 1]


def test_no_requests_at_all_still_loads_the_history(tmp_path):
    _, replayed = play(tmp_path, None)

    assert replayed.table.num_rows == 0
    assert replayed.summary["ingested"] == {"shows": 0, "items": 2}


def test_a_request_with_too_many_candidates_is_refused_with_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr("skewless.jobs.admin.replay_calls.MAX_CANDIDATES", 2)

    with pytest.raises(InputError, match=r"row 3: .* limit of 2 candidates"):
        play(tmp_path, [row("a", 10)] * 2 + [row("b", 10)] * 3)


def test_two_different_rows_for_a_key_of_a_timeless_table_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"items\.jsonl:3"):
        play(tmp_path, [row("a", 10)], items=[*ITEMS, {"item": 1, "price": 11.0}])
    assert not (tmp_path / "state").exists()
