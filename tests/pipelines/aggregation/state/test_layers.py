"""New events as a layer of a key's state."""

import numpy as np
import pytest

from skewless.errors import StateError
from skewless.pipelines.aggregation.groups.by_source_kind import group_engine
from skewless.pipelines.aggregation.groups.sorted_rows import sort_rows
from skewless.pipelines.aggregation.state.layers import Layers
from skewless.pipelines.columns.packing import join_bytes, split_bytes
from skewless.pipelines.intake.source_intake import source_rows
from tests.support.columns import values_of
from tests.support.projects import write_project

SOURCE = {"kind": "events", "time": {"column": "t", "unit": "s"}, "columns": {"v": "int64"}}
FEATURES = {
    "sum": {"agg": "sum", "of": "v", "windows": ["1d"]},
    "last": {"agg": "last_k", "of": "v", "k": 3, "windows": ["1d"]},
}
HOURS = [3600 * hour for hour in range(20)]


class Key:
    """One key, whose events have their time in seconds as their value."""

    def __init__(self, plan):
        self.source, self.engine = plan.source("s"), group_engine(plan.groups["g"])
        self.state, self.now_ms = join_bytes([None]), 0

    def take(self, *times_s):
        self.now_ms = max([self.now_ms, *(1000 * time_s + 1 for time_s in times_s)])
        rows = source_rows(self.source, [{"t": time_s, "v": time_s} for time_s in times_s]).rows
        arranged = sort_rows(rows, np.zeros(len(rows), np.int64), 1)
        self.state = self.engine.merge(self.state, arranged, self.now_ms)

    @property
    def layers(self):
        return len(Layers.of(self.state).packed)

    @property
    def served(self):
        features = self.engine.read_states(self.state, self.now_ms, ["sum_1d", "last_1d"]).features
        return values_of(features["sum_1d"])[0], values_of(features["last_1d"])[0]


@pytest.fixture
def key(tmp_path):
    group = {"source": "s", "key": [], "features": FEATURES}
    key = Key(write_project(tmp_path, {"sources": {"s": SOURCE}, "groups": {"g": group}}))
    key.take(*HOURS)
    return key


def test_a_later_event_leaves_the_old_bytes_as_they_are(key):
    (before,) = split_bytes(key.state)
    key.take(70_000)

    assert split_bytes(key.state)[0].startswith(before)
    assert (key.layers, key.served) == (2, (sum(HOURS) + 70_000, [70_000, HOURS[-1], HOURS[-2]]))


@pytest.mark.parametrize("late_s", [69_000, 70_000])
def test_an_event_that_is_not_later_than_all_others_merges_the_layers(key, late_s):
    key.take(70_000)
    key.take(late_s)

    assert (key.layers, key.served) == (1, (sum(HOURS) + 70_000 + late_s, [70_000, late_s, HOURS[-1]]))


def test_a_busy_key_does_not_grow(key):
    merged_bytes, sizes, depths = len(key.state.values), [], set()
    for time_s in range(HOURS[-1] + 1, HOURS[-1] + 100):
        key.take(time_s)
        sizes.append(len(key.state.values))
        depths.add(key.layers)

    assert {1, 2, 3} <= depths
    assert max(sizes) < 1.5 * merged_bytes


def test_a_layered_state_expires(key):
    key.take(70_000)
    key.now_ms += 2 * 86_400_000
    key.take()

    assert not key.state.valid.any()


def test_a_state_that_is_cut_within_a_layer_is_refused(key):
    first_bytes = len(key.state.values)
    key.take(70_000)
    (whole,) = split_bytes(key.state)

    for size in {*range(1, len(whole))} - {first_bytes}:
        with pytest.raises(StateError, match="a stored value is damaged"):
            key.engine.read_states(join_bytes([whole[:size]]), key.now_ms, ["sum_1d"])
