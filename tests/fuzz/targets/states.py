"""A key's stored value, read and merged. An input's first byte picks an aggregate's group or a table's."""

from contextlib import contextmanager
from pathlib import Path
from random import Random

import numpy as np

from skewless import StateError
from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from skewless.pipelines.aggregation.groups.by_source_kind import group_engine
from skewless.pipelines.aggregation.groups.sorted_rows import sort_rows
from skewless.pipelines.columns.packing import join_bytes, split_bytes
from skewless.pipelines.intake.source_intake import source_rows
from tests.fuzz.specimens import assert_safe
from tests.fuzz.target import Target
from tests.properties import feature_configs, worlds
from tests.support.projects import write_project

NOW_MS = worlds.START_MS + worlds.SPAN_MS // 2


def _definitions(rng: Random) -> dict:
    lookups = {f"{name}_now": {"column": name} for name in ("whole", "text", "reals")}
    groups = {"table": {"source": "table", "key": ["k"], "ttl": "1h", "features": lookups}}
    for function in AGGREGATES:
        variants = feature_configs.variants(rng, function)
        for number, feature in enumerate([variants[0], rng.choice(variants), variants[-1]]):
            name = f"{function}{number}"
            features = {name: feature | {"windows": ["200ms", "all"]}}
            groups[name] = {"source": "events", "key": ["k"], "features": features}
    return {"sources": {"events": worlds.source(), "table": worlds.source("table")}, "groups": groups}


@contextmanager
def opened(folder: Path):
    rng = Random(0)
    plan = write_project(folder, _definitions(rng))
    groups = [(group_engine(group), list(group.features)) for group in plan.groups.values()]
    rows = source_rows(plan.source("events"), worlds.rows(rng, 7, extremes=0.3)).rows
    news = sort_rows(rows, np.zeros(len(rows), np.int64), 1)

    def read(data: bytes) -> None:
        (engine, names), state = groups[sum(data[:1]) % len(groups)], join_bytes([data[1:]])
        for states in (state, engine.merge(state, news, NOW_MS)):
            for column in engine.read_states(states, NOW_MS + 1, names).features.values():
                assert_safe(column, 1)

    states = (split_bytes(engine.merge(join_bytes([None]), news, NOW_MS))[0] for engine, _ in groups)
    yield Target(read, [bytes([number]) + state for number, state in enumerate(states)], StateError)
