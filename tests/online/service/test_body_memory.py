"""A body takes a small multiple of its size in memory, or is refused before it does."""

import json
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from skewless.errors import InputError, ServiceError
from skewless.online.service.encoding import ARROW, JSON, arrow_stream
from skewless.online.service.messages import event_batches, json_input
from skewless.online.service.messages.bodies import decode_request
from skewless.online.service.messages.definitions import FeaturesRequest
from skewless.online.service.messages.event_batches import read_events
from skewless.online.serving.arguments import source_intake
from skewless.pipelines.columns.arrow import to_table
from tests.support.projects import write_project

NOW_MS = 1_740_000_000_000
EVENT = {"kind": "events", "time": {"column": "t", "unit": "ms"}}
COLUMNS = {"user": "string", "item": "int64", "sizes": "list<int64>"}
SOURCES = {
    "strict": {**EVENT, "columns": COLUMNS},
    "lenient": {**EVENT, "columns": COLUMNS, "max_bad_rows": 0.5},
    "wide": {**EVENT, "columns": {f"c{number}": "float64" for number in range(200)}},
    "exploded": {**EVENT, "columns": {"user": "string", "item": "int64"}, "explode": ["item"]},
}
ROW = {"t": NOW_MS, "user": "u", "item": 1, "sizes": [1]}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"), {"sources": SOURCES})


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(json_input, "_PIECE_BYTES", 150)
    monkeypatch.setattr(event_batches, "_ARROW_PIECE_ROWS", 3)


def format_of(body):
    return ARROW if body.startswith(b"\xff") else JSON


def read_batch(plan, source, body):
    return read_events(plan, source, body, format_of(body))


def repeated(value, count, around='{"rows":[%s]}'):
    return (around % ",".join([value] * count)).encode()


def in_arrow(metadata=None, **columns):
    return arrow_stream(pa.table(columns), metadata or {})


def outcome(read):
    try:
        _, intake = read()
    except InputError as error:
        return str(error)
    rows = intake.rows
    places = list(map(rows.locate, range(len(rows))))
    return to_table(rows.columns).to_pylist(), rows.time_ms.tolist(), places, list(map(str, intake.bad))


def random_rows(rng, source):
    def row():
        texts = ["", ",", "],[", '"', "\\", '\\"},{', "é😀", None]
        ids = [rng.randrange(9) for _ in range(rng.randrange(4))]
        item = ids if source == "exploded" else rng.randrange(9)
        time_ms = None if rng.random() < bad_share else NOW_MS + rng.randrange(99)
        return {"t": time_ms, "user": rng.choice(texts), "item": item, "sizes": ids}

    bad_share = rng.choice([0, 0, 0.2, 0.7])
    return [row() for _ in range(rng.randrange(40))]


@pytest.mark.parametrize("seed", range(40))
def test_rows_read_in_pieces_equal_rows_read_at_once(plan, tiny_pieces, seed):
    rng = random.Random(seed)
    source = rng.choice(["strict", "lenient", "exploded"])
    rows = random_rows(rng, source)
    if seed % 2:
        rows = pa.Table.from_pylist(rows)
        body = arrow_stream(rows, {})
    else:
        for row in rng.sample(rows, len(rows) // 2):
            del row["user"]
        rows.append({**ROW, "item": [1] if source == "exploded" else 1})
        if rng.random() < 0.5:  # A piece lists such a row before its other bad ones, so it goes first.
            rows.insert(0 if any(row["t"] is None for row in rows) else len(rows), 7)
        body = json.dumps({"rows": rows}, indent=rng.choice([None, 1]), ensure_ascii=False).encode()

    in_pieces = outcome(lambda: read_batch(plan, source, body))

    assert in_pieces == outcome(lambda: source_intake(plan, source, rows))


def test_a_damaged_body_is_valid_in_pieces_only_if_it_is_valid_json(tiny_pieces):
    rng, whole, seen = random.Random(0), json.dumps({"rows": [ROW] * 9}).encode(), set()
    for _ in range(1500):
        at = rng.choice([rng.randrange(len(whole)), len(whole) - 2])
        mark = rng.choice(["", *',[]{}"\\ ']).encode()
        body = whole[:at] + mark + whole[at + rng.randrange(2) :]
        if split := json_input.split_rows(body):
            try:
                rows = [row for piece in json_input.parse_rows(body, split) for row in piece]
            except ServiceError:
                seen.add("refused")
                with pytest.raises(ValueError):
                    json.loads(body)
            else:
                seen.add("read")
                assert ({"rows": rows}, split.row_count) == (json.loads(body), len(rows))

    assert seen == {"read", "refused"}


def test_bad_json_in_a_later_piece_is_placed_in_the_whole_body(plan, tiny_pieces):
    body = repeated(json.dumps({**ROW, "user": "é"}, ensure_ascii=False), 20, '{"rows":[%s,oops,{}]}')

    with pytest.raises(ServiceError, match=f"near byte {body.index(b'oops'):,}$"):
        read_batch(plan, "strict", body)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_ordinary_rows_are_never_held_as_objects_all_at_once(plan):
    body = repeated(json.dumps({**ROW, "unread": [[], {}]}), 25_000)
    read_batch(plan, "strict", repeated(json.dumps(ROW), 2))

    assert peak_bytes(lambda: read_batch(plan, "strict", body)) < 5 * len(body)


SWELLING_BATCHES = {
    "empty rows": ("strict", lambda: repeated("{}", 1_000_000)),
    "rows that are numbers": ("strict", lambda: repeated("0", 1_000_000)),
    "sparse rows": ("wide", lambda: repeated(json.dumps({"t": NOW_MS, "c1": 1}), 30_000)),
    "one row of tiny values": ("strict", lambda: repeated("{}", 1_000_000, '{"rows":[{},{"x":[%s]}]}')),
    "JSON in text": ("strict", lambda: repeated("[]", 1_000_000, '{"rows":[{"sizes":"[%s]"}]}')),
    "exploded text": (
        "exploded",
        lambda: repeated(json.dumps({**ROW, "user": "u" * 9999, "item": [1] * 9999}), 1),
    ),
    "Arrow nulls": ("strict", lambda: in_arrow(t=pa.nulls(1_000_000))),
    "JSON in Arrow text": ("strict", lambda: in_arrow(sizes=[repeated("[]", 1_000_000, "[%s]").decode()])),
}
SWELLING_LOOKUPS = {
    "tiny values": lambda: repeated("[]", 1_000_000, '{"request":{"x":[%s]}}'),
    "metadata": lambda: in_arrow({"request": repeated("{}", 1_000_000, '{"x":[%s]}').decode()}, item=[1]),
    "null elements": lambda: in_arrow(x=pa.ListArray.from_arrays([0, 9_000_000], pa.nulls(9_000_000))),
    "columns": lambda: in_arrow(**dict.fromkeys(map(str, range(10_001)), pa.nulls(1))),
}


def assert_refused_cheaply(read, given):
    def refuse():
        with pytest.raises(ServiceError) as refusal:
            read(given)
        assert refusal.value.status == 413

    refuse()  # Compiles the kernels.
    assert peak_bytes(refuse) < 4 * len(given) + (4 << 20)


@pytest.mark.parametrize("name", SWELLING_BATCHES)
def test_a_batch_that_would_swell_is_refused_first(plan, name):
    source, body = SWELLING_BATCHES[name]

    assert_refused_cheaply(lambda given: read_batch(plan, source, given), body())


@pytest.mark.parametrize("name", SWELLING_LOOKUPS)
def test_a_lookup_that_would_swell_is_refused_first(name):
    def read(body):
        return decode_request(body, format_of(body), FeaturesRequest)

    assert_refused_cheaply(read, SWELLING_LOOKUPS[name]())


def test_bad_rows_count_towards_the_memory_only_where_they_are_kept(plan):
    times = pa.array(np.full(120_000, NOW_MS), mask=np.arange(120_000) < 60_000)
    body = in_arrow(t=times, **dict.fromkeys(COLUMNS, pa.nulls(len(times))))

    with pytest.raises(InputError, match="60,000 bad of 120,000 rows"):
        read_batch(plan, "strict", body)
    with pytest.raises(ServiceError, match="too many values"):
        read_batch(plan, "lenient", body)
