import shutil
from functools import partial

import pytest

from skewless.errors import StateError, StoreUnavailable
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.commit_log import archive
from skewless.online.commit_log.archive import Archive
from skewless.online.ingest import apply
from skewless.online.lifecycle import open_state
from skewless.online.lifecycle.open_state import OpenState
from skewless.online.state.background import Background
from skewless.online.stores import sliced_writes
from tests.support.driver import Driver, clicks, values
from tests.support.projects import write_project
from tests.support.waiting import eventually

ITEMS = range(30)
HISTORY = {
    "clicks": [{"e": 100 + item, "item": item, "t": 10} for item in ITEMS],
    "items": [{"item": item, "price": 5.0} for item in ITEMS],
}


@pytest.fixture
def between_slices(monkeypatch):
    """Makes a small load take many slices. Functions put in the list are called between them."""
    hooks = []
    monkeypatch.setattr(sliced_writes, "SLICE_KEYS", 7)
    monkeypatch.setattr(apply, "_KEYS_PER_WRITE", 20)
    monkeypatch.setattr("skewless.online.ingest.merge._KEYS_PER_MERGE", 8)
    monkeypatch.setattr("skewless.online.ingest.merge._STORED_BYTES_PER_MERGE", 100)
    monkeypatch.setattr(OpenState, "_pause", lambda self: [hook() for hook in hooks])
    return hooks


def everything(runtime):
    columns = runtime.call(*ITEMS).columns
    return values(columns["clicks_1h"]), values(columns["price"])


BEFORE = [0, 1] + [0] * 28, [None] * 30
AFTER = [1, 2] + [1] * 28, [5.0] * 30


@pytest.mark.parametrize("loader", [0, 1])
def test_requests_go_on_during_a_load_and_see_none_of_it_and_then_all(between_slices, start, loader):
    runtimes, seen = [start(), start()], []
    runtimes[1].send(clicks=clicks(1))
    eventually(lambda: everything(runtimes[0]) == BEFORE)
    between_slices.append(lambda: seen.extend(map(everything, runtimes)))

    assert runtimes[loader].load(**HISTORY) == {"clicks": 30, "items": 30}
    between_slices.clear()
    assert seen[:20] == [BEFORE] * 20
    assert all(state in (BEFORE, AFTER) for state in seen)
    assert everything(runtimes[loader]) == AFTER


def test_the_first_load_of_a_state_is_unseen_too_and_can_be_cut_short(between_slices, start):
    runtime, seen = start(), []

    def fail_once():
        seen.append(everything(runtime))
        if len(seen) == 5:
            raise StoreUnavailable("cut")

    between_slices.append(fail_once)
    runtime.load(**HISTORY)

    eventually(lambda: everything(runtime) == ([1] * 30, [5.0] * 30))
    assert seen == [([0] * 30, [None] * 30)] * len(seen)
    assert len(seen) > 15


def test_a_load_that_is_cut_short_is_finished_with_nothing_counted_twice(between_slices, start):
    runtime, slices = start(), []

    def fail_twice():
        slices.append(everything(runtime))
        if len(slices) in (3, 9):
            raise StoreUnavailable("cut")

    runtime.send(clicks=clicks(1))
    between_slices.append(fail_twice)
    runtime.load(**HISTORY)

    eventually(lambda: everything(runtime) == AFTER)
    between_slices.clear()
    assert slices[:20] == [BEFORE] * 20
    assert all(state in (BEFORE, AFTER) for state in slices)


@pytest.mark.parametrize(("loader", "cut_at"), [(0, None), (1, None), (0, 4)])
def test_a_correction_is_seen_all_at_once(between_slices, small_segments, start, loader, cut_at):
    runtimes, seen = [start(), start()], []
    runtimes[0].restate(**HISTORY)
    before, after = ([1] * 30, [5.0] * 30), ([2] * 10 + [0] * 20, [6.0] * 29 + [None])
    eventually(lambda: everything(runtimes[1]) == before)

    def look():
        seen.extend(map(everything, runtimes))
        if len(seen) == cut_at:
            raise StoreUnavailable("cut")

    between_slices.append(look)
    moved = [row | {"item": row["item"] % 10} for row in HISTORY["clicks"][:20]]
    counts = runtimes[loader].restate(
        clicks=moved, items=[{"item": item, "price": 6.0} for item in ITEMS[:29]]
    )

    eventually(lambda: everything(runtimes[loader]) == after)
    between_slices.clear()
    assert [(own.changed, own.removed) for own in counts.values()] == [(10, 10), (29, 1)]
    assert seen[:10] == [before] * 10
    assert all(state in (before, after) for state in seen)


@pytest.mark.parametrize("has_id", [True, False])
def test_history_that_overlaps_the_live_stream_on_either_side_counts_once(
    start, definitions, tmp_path, has_id
):
    if not has_id:
        del definitions["sources"]["clicks"]["id"]
    runtime = start(write_project(tmp_path / "other", definitions))
    runtime.send(clicks=clicks(1, 2))

    assert runtime.load(clicks=clicks(1, 2, 3, 4, None, None)) == {"clicks": 4}
    late_and_new = clicks(5, t=9) + clicks(6, t=11)
    assert runtime.send(clicks=clicks(3, None) + late_and_new) == {"clicks": 2}
    assert runtime.send(clicks=clicks(None, None, 4)) == {"clicks": 1}
    assert runtime.load(clicks=clicks(1, 2, 3, 4, None, None, None) + late_and_new) == {"clicks": 0}
    assert runtime.served() == 9


def test_a_redis_that_goes_back_into_a_finished_load_shows_none_of_it(
    between_slices, plan, state, clock, own_redis, monkeypatch
):
    monkeypatch.setattr(Background, "repeat", lambda *_: None)  # Or the reader would finish the load again.
    with (
        Driver(plan, state, clock, store=own_redis.url) as loader,
        Driver(plan, state, clock, store=own_redis.url) as reader,
    ):
        loader.send(clicks=clicks(1))

        def go_back_once_it_is_whole():
            if loader.stats()["store"]["commit"] == 1:
                own_redis.command("SAVE")
            else:
                own_redis.kill()
                own_redis.start()
                between_slices.clear()

        between_slices.append(go_back_once_it_is_whole)
        loader.load(**HISTORY)

        assert everything(reader) == BEFORE


PARTS = [
    {"clicks": [{"e": 100 * part + item, "item": item, "t": 10} for item in ITEMS]} for part in (1, 2, 3)
]


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(open_state, "Archive", partial(open_state.Archive, segment_bytes=100))
    monkeypatch.setattr(archive, "_CHUNK_ROWS", 1)


@pytest.mark.parametrize("cut_at", [None, 12])
def test_a_load_in_parts_is_seen_all_at_once(between_slices, small_segments, start, cut_at):
    runtime, seen = start(), []

    def look():
        seen.append(runtime.served())
        if len(seen) == cut_at:
            raise StoreUnavailable("cut")

    runtime.send(clicks=clicks(1))
    between_slices.append(look)

    assert runtime.load_parts(PARTS) == {"clicks": 90}
    eventually(lambda: runtime.served() == 4)
    assert set(seen[:20]) == {1} and set(seen) <= {1, 4}


def test_an_archive_that_has_lost_the_end_of_a_correction_is_named_as_damaged(plan, state, clock):
    with Driver(plan, state, clock) as runtime:
        runtime.restate(clicks=clicks(1, 2))
        runtime.restate(clicks=clicks(1, 3))
    max((state / "archive").iterdir()).write_bytes(b"")
    shutil.rmtree(state / "store")

    with pytest.raises(StateError, match="damaged: it ends within commits that count only together"):
        Driver(plan, state, clock)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_load_whose_last_part_fails_leaves_nothing(
    small_segments, start, plan, state, monkeypatch, is_killed
):
    def fail_at_the_end(writer, snapshot):
        assert len(list((state / "archive").iterdir())) > 2
        assert len(StateReader(state).archived(plan.source("clicks"))) == 1
        if is_killed:
            patch.setattr(Archive, "_find_end", lambda _: None)
        raise StoreUnavailable("cut")

    monkeypatch.setattr(Background, "repeat", lambda *_: None)
    with start() as runtime:
        runtime.send(clicks=clicks(1))
        with monkeypatch.context() as patch, pytest.raises(StoreUnavailable, match="cut"):
            patch.setattr(apply.Applier, "confirm_reads", fail_at_the_end)
            runtime.load_parts(PARTS)

    runtime = start()
    assert (runtime.send(clicks=clicks(2)), runtime.served()) == ({"clicks": 1}, 2)
    assert len(StateReader(state).archived(plan.source("clicks"))) == 2
