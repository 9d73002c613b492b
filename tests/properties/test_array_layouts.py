"""However a caller's arrays are laid out, every way in gives what plain arrays give.

One scene has every overload of every operator, and every aggregate. Run this with `NUMBA_BOUNDSCHECK=1` too.
"""

from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import skewless
from skewless.feature_defs.expressions.printing import to_text
from skewless.offline.io.writers.files import BY_REQUEST, write_tables
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from skewless.pipelines.columns.arrow import to_table
from tests.fuzz.specimens import TYPES
from tests.properties import feature_configs, worlds
from tests.support import training
from tests.support.columns import column_of, random_values
from tests.support.layouts import ARROW_LAYOUTS, LAYOUTS, emptied, laid_out
from tests.support.operator_calls import OVERLOADS, calls_of, over_new_columns
from tests.support.projects import write_project
from tests.support.service import Service
from tests.support.timeline import Clock

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*past its `cap`")]

ROWS = 21
NOW_MS = worlds.START_MS + worlds.SPAN_MS
WINNERS = pa.array(range(ROWS - 1, -1, -1))


class World(NamedTuple):
    folder: Path
    plan: skewless.Plan
    sources: dict[str, pa.Table]
    candidates: pa.Table
    win_values: pa.Table

    @property
    def rows(self) -> pa.Table:
        return requested(self.candidates, NOW_MS)


def requested(candidates, time_ms):
    times = pa.array([time_ms] * len(candidates))
    return candidates.append_column("request_time", times).append_column("request_id", times)


def random_table(rng, types, rows, **given):
    columns = {name: column_of(random_values(rng, type, rows), type) for name, type in types.items()}
    return pa.table(dict(zip(types, to_table(columns).columns, strict=True)) | given)


def declared(types):
    return {name: str(type) for name, type in types.items()}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    rng, types, folder = Random(0), {}, tmp_path_factory.mktemp("layouts")
    calls = [rng.choice(list(calls_of(overload))) for overload in OVERLOADS]
    derived = {f"d{number}": to_text(over_new_columns(call, types)) for number, call in enumerate(calls)}
    variants = [rng.choice(feature_configs.variants(rng, name)) for name in [*AGGREGATES, *AGGREGATES]]
    stored = feature_configs.named("a", [variant | {"windows": ["200ms", "all"]} for variant in variants])
    lookups = {f"its_{name}": {"column": name} for name in TYPES}
    scene = {
        "candidate": {"k": "string", "item": "int64", **declared(types)},
        "key": ["item"],
        "features": [*derived, *feature_configs.served_names(stored | lookups)],
        "win": {f"won_{name}": type for name, type in declared(TYPES).items()},
    }
    definitions = {
        "sources": {
            "events": worlds.source(id="e"),
            "items": {"kind": "table", "columns": {"item": "int64", **declared(TYPES)}},
        },
        "groups": {
            "aggregates": {"source": "events", "key": ["k"], "features": stored},
            "lookups": {"source": "items", "key": ["item"], "features": lookups},
        },
        "features": derived,
        "scenes": {"all": scene},
    }
    plan = write_project(folder, definitions)
    times = [worlds.instant_ms(rng) for _ in range(60)]
    keys = rng.choices(worlds.KEYS, k=60)
    sources = {
        "events": random_table(rng, worlds.VALUE_COLUMNS, 60, e=range(60), k=keys, t=times, got=times),
        "items": random_table(rng, TYPES, ROWS, item=range(ROWS)),
    }
    candidates = random_table(rng, types, ROWS, k=keys[:ROWS], item=range(1, ROWS + 1))
    return World(folder, plan, sources, candidates, random_table(rng, plan.scene("all").win, ROWS))


def backfilled(world, rows, sources):
    return skewless.backfill(world.plan, "all", rows, sources=sources).select(
        world.plan.scene("all").features
    )


@pytest.fixture(scope="module")
def expected(world):
    return backfilled(world, world.rows, world.sources)


def assert_same(found, expected):
    found.validate(full=True)
    assert found.schema == expected.schema
    assert [name for name in expected.column_names if not found[name].equals(expected[name])] == []


def each_laid_out(tables, layout):
    return {name: laid_out(table, layout) for name, table in tables.items()}


def logged_win_values(state):
    (logs,) = StateReader(state).logs("all")
    assert (logs.wins.index.reshape(-1, ROWS) == WINNERS.to_numpy()).all()
    return to_table({name: logs.wins.columns[name] for name in logs.scene.win})


@pytest.mark.parametrize("layout", ARROW_LAYOUTS)
def test_a_layout_holds_the_same_values_in_another_way(world, layout):
    table = laid_out(world.sources["items"], layout)
    table.validate(full=True)

    assert table.to_pylist() == world.sources["items"].to_pylist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_backfill(world, expected, layout):
    assert_same(
        backfilled(world, laid_out(world.rows, layout), each_laid_out(world.sources, layout)), expected
    )


def test_backfill_of_streams(world, expected):
    rows, sources = laid_out(world.rows, "chunked"), each_laid_out(world.sources, "chunked")
    streams = {name: table.to_reader() for name, table in sources.items()}

    assert_same(backfilled(world, rows.to_reader(), streams), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ingest_request_and_won(world, expected, layout, tmp_path):
    with skewless.Online(world.plan, tmp_path, clock=Clock(NOW_MS)) as online:
        for name, rows in each_laid_out(world.sources, layout).items():
            online.ingest(name, rows)
        served = online.request("all", {}, laid_out(world.candidates, layout))
        values = {
            name: LAYOUTS[layout](column.combine_chunks()) for name, column in columns_of(world.win_values)
        }
        online.won(served, LAYOUTS[layout](WINNERS), values)

    assert_same(served.to_arrow(), expected)
    assert_same(logged_win_values(tmp_path), world.win_values)


def columns_of(table):
    return zip(table.column_names, table.columns, strict=True)


@pytest.mark.filterwarnings("ignore::skewless.SkewlessWarning")
def test_no_rows(world, expected, tmp_path):
    unaided = backfilled(world, world.rows, {name: [] for name in world.sources})
    forms = zip(*map(emptied, [world.rows, *world.sources.values()]), strict=True)
    with skewless.Online(world.plan, tmp_path, clock=Clock(NOW_MS)) as online:
        for rows, *tables in forms:
            sources = dict(zip(world.sources, tables, strict=True))
            assert [online.ingest(*pair) for pair in sources.items()] == [0, 0]
            served = online.request("all", {}, rows)
            online.won(served, np.arange(4)[2:2])

            assert_same(served.to_arrow(), expected[:0])
            assert_same(backfilled(world, rows, world.sources), expected[:0])
            assert_same(backfilled(world, world.rows, sources), unaided)


def test_the_service(world, tmp_path):
    """Each layout's events have keys of their own, so none is served what another brought."""

    def rekeyed(table, number):
        changed = {name: pc.add(table[name], 1000 * number) for name in {"e", "item"} & {*table.column_names}}
        if "k" in table.column_names:
            changed["k"] = pc.binary_join_element_wise(table["k"], str(number), "")
        return pa.table(dict(columns_of(table)) | changed)

    taken = [layout for layout in ARROW_LAYOUTS if layout != "views"]
    service = Service(world.folder, tmp_path, "--deadline", "60s")
    with service, skewless.Client(service.url, timeout_s=300) as client:
        for number, layout in enumerate(taken):
            sources = {name: rekeyed(table, number) for name, table in world.sources.items()}
            candidates = rekeyed(world.candidates, number)
            for name, rows in each_laid_out(sources, layout).items():
                client.ingest(name, rows)
            answer = client.features("all", {}, laid_out(candidates, layout))
            client.won(answer, WINNERS.to_numpy(), laid_out(world.win_values, layout))

            rows = requested(candidates, answer.request_time_ms)
            assert_same(answer.to_arrow(), backfilled(world, rows, sources))
        for rows in emptied(world.candidates)[:-1]:
            assert not len(client.features("all", {}, rows).to_arrow())
        for rows in emptied(world.sources["events"])[:-1]:
            assert client.ingest("events", rows) == 0
        with pytest.raises(skewless.ServiceError, match=r"cast run_end_encoded.* to a plain type"):
            client.features("all", {}, laid_out(world.candidates, "views"))

    assert_same(logged_win_values(tmp_path), pa.concat_tables([world.win_values] * len(taken)))


@pytest.mark.parametrize("format", ["parquet", BY_REQUEST])
@pytest.mark.parametrize("layout", ["sliced", "chunked", "unaligned"])
def test_the_feed(tmp_path, layout, format):
    """It reads only files, so arrays reach it through the writer, and as the parts of its row groups."""
    samples = training.numbered_samples(training.project(tmp_path / "project"), range(50))
    table = laid_out(samples, layout).replace_schema_metadata(samples.schema.metadata)
    write_tables(table.schema, [table[:0], table[:9], table[9:9], table[9:]], tmp_path / "out/a", format)
    write_tables(table.schema, [table[7:7]], tmp_path / "out/b", format)

    feed = skewless.Feed(tmp_path / "out", batch_size=7, shuffle=False, since=training.request_ms(3))

    assert [number for batch in feed for number in training.numbers_in(batch)] == list(range(3, 50))
