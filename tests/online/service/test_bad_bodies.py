import json
import random

import pyarrow as pa
import pytest

from skewless.online.service.encoding import ARROW, arrow_stream

pytestmark = pytest.mark.slow

FEED = "scenes/feed/features"
IN_ARROW = {"Content-Type": ARROW}


def refusal(reply):
    return reply.status, reply.json["field"]


@pytest.mark.parametrize(
    ("change", "field", "said"),
    [
        ({"candidates": {"item": [1, True]}}, "candidates.item", "True"),
        ({"candidates": {"item": [1, "1,5"]}}, "candidates.item", "'1,5'"),
        ({"candidates": {"item": ["7\n"]}}, "candidates.item", "'7\\n'"),
        ({"candidates": {"item": [1] * 5000 + [False]}}, "candidates.item", "False"),
        ({"candidates": {"item": [[1]]}}, "candidates.item", "whole number"),
        ({"candidates": {"item": 7}}, "candidates.item", "a list"),
        ({"candidates": {"item": [1, 1.5]}}, "candidates", "'item', at index 1"),
        ({"candidates": {"item": [2**63]}}, "candidates", "'item'"),
        ({"candidates": {"item": [-(2**63) - 1]}}, "candidates", "'item'"),
        ({"candidates": {"item": [10**30]}}, "candidates", "'item'"),
        ({"candidates": {"item": [1] * 100_001}}, "candidates", "100,000"),
        ({"candidates": {"items": [1]}}, "candidates", "'item' is missing"),
        ({"candidates": [1]}, "candidates", "an object"),
        ({"request": {"user": 5, "hour": 1}}, "request.user", "text"),
        ({"request": None}, "request", "'user' is missing"),
        ({"request_id": True}, "request_id", "text or a whole number"),
        ({"request_id": "x" * 1025}, "request_id", "1024"),
        ({"layout": "rows"}, "layout", "'tensors'"),
        ({"layuot": "tensors"}, "layuot", "did you mean 'layout'"),
    ],
)
def test_a_bad_lookup_names_its_field(service, lookup, change, field, said):
    reply = service.post(FEED, lookup | change)

    assert refusal(reply) == (422, field)
    assert said in reply.json["error"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"token": "not a token é"}, "token"),
        ({"token": None}, "token"),
        ({"request_id": "another"}, "request_id"),
        ({"winners": [3]}, "winners"),
        ({"winners": [-1]}, "winners"),
        ({"winners": [2**63, -1]}, "winners"),
        ({"winners": [[0], 1]}, "winners"),
        ({"winners": [True]}, "winners"),
        ({"values": {"score": [1, 2]}}, "values"),
        ({"values": {"scor": [1]}}, "values"),
        ({"values": {"score": ["high"]}}, "values.score"),
    ],
)
def test_a_bad_win_names_its_field(service, lookup, change, field):
    win = {"token": service.post(FEED, lookup).json["token"], "winners": [0]}

    assert refusal(service.post("scenes/feed/wins", win | change)) == (422, field)


@pytest.mark.parametrize(
    ("tags", "said"), [(["a", None, 7], "expected text, not 7"), ({"a": "b"}, "expected a list, not {")]
)
def test_a_bad_list_is_refused_by_its_innermost_fault(service, tags, said):
    request = {"item": 7.0, "at": None, "tags": tags, "share": 1, "new": None}
    reply = service.post("scenes/single/features", {"request": request})

    assert refusal(reply) == (422, "request.tags")
    assert said in reply.json["error"]


@pytest.mark.parametrize(
    "ids",
    [pa.array([True]), pa.array([7], pa.timestamp("ms")), pa.array([[7]])],
    ids=lambda ids: str(ids.type),
)
def test_arrow_is_held_to_the_kinds_that_json_is(service, lookup, ids):
    body = arrow_stream(pa.table({"item": ids}), {"request": lookup["request"]})
    win = {"token": service.post(FEED, lookup).json["token"], "winners": [0]}
    won = service.post("scenes/feed/wins", arrow_stream(pa.table({"score": ids}), win), IN_ARROW)

    assert refusal(service.post(FEED, body, IN_ARROW)) == (422, "candidates.item")
    assert refusal(won) == (422, "values.score")


def test_an_arrow_column_of_nulls_may_have_any_type(service, lookup):
    body = arrow_stream(pa.table({"item": pa.nulls(1, pa.bool_())}), {"request": lookup["request"]})

    assert service.post(FEED, body, IN_ARROW).json["features"]["item"] == [None]


def test_a_second_arrow_stream_in_a_body_is_not_dropped_silently(service, lookup):
    body = arrow_stream(pa.table({"item": [7]}), {"request": lookup["request"]})

    assert refusal(service.post(FEED, body + body, IN_ARROW)) == (400, "body")
    assert service.post(FEED, body[:-8], IN_ARROW).status == 200  # The mark at a stream's end is optional.


def test_a_misspelt_field_in_arrow_metadata_is_refused_and_other_keys_are_ignored(service, lookup):
    def sent(**more):
        body = arrow_stream(pa.table({"item": [7]}), {"request": lookup["request"], **more})
        return service.post(FEED, body, IN_ARROW)

    assert refusal(sent(requestId="r1")) == (422, "requestId")
    assert sent(request_id="r1", pandas="{}").json["request_id"] == "r1"


def test_a_token_is_for_its_own_scene(service, lookup):
    win = {"token": service.post(FEED, lookup).json["token"], "winners": [0]}

    assert refusal(service.post("scenes/lenient/wins", win)) == (422, "token")


@pytest.mark.parametrize("body", [b"", b"{", b'{"request": NaN}', b'{"request_id": "\\ud800"}', b"\xff\xfe"])
def test_malformed_json_is_400(service, body):
    assert refusal(service.post(FEED, body)) == (400, "body")


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deep_nesting_is_refused_by_name(service, depth):
    body = '{"request": {"user": "[:"}, "candidates": {"item": ' + "[" * depth + "]" * depth + "}}"

    assert refusal(service.post(FEED, body)) == (422, "candidates.item")


def test_brackets_in_text_are_not_nesting(service, lookup):
    lookup["request"]["user"] = '\\"' + "[{" * 100

    assert service.post(FEED, lookup).status == 200


def test_an_oversized_body_is_413_whether_or_not_it_says_its_size(service):
    assert refusal(service.post(FEED, b" " * 1_000_001)) == (413, "body")
    assert refusal(service.post(FEED, iter([b" " * 100_000] * 11))) == (413, "body")


def test_a_large_request_is_not_repeated_for_many_candidates(service, lookup):
    lookup["candidates"]["item"] = [7] * 20_000
    assert service.post(FEED, lookup).status == 200

    lookup["request"]["user"] = "u" * 20_000
    assert refusal(service.post(FEED, lookup)) == (413, "request")


def test_wrong_routes_and_headers(service, lookup):
    unknown = service.post("scenes/fed/features", lookup)

    assert (unknown.status, unknown.json["error"]) == (404, "unknown scene 'fed'; did you mean 'feed'?")
    assert service.post("sources/none/events", {"rows": []}).status == 404
    assert service.post("sources/both/events", {"rows": []}).status == 422
    assert service.get("/v1/scenes/feed/features").headers["allow"] == "POST"
    assert service.get("/%ff").status == service.get("/healthz/").status == 404
    assert service.post(FEED, lookup, {"Content-Type": "text/csv"}).status == 415
    assert service.post(FEED, lookup, {"Content-Encoding": "gzip"}).status == 415
    assert service.post(FEED, lookup, {"Accept": "text/html"}).status == 406
    assert service.post(FEED, lookup, {"Origin": "https://example.com"}).status == 403
    assert service.get("/metrics", {"Host": "example.com"}).status == 403


def test_arrow_that_would_swell_in_memory_is_refused(service):
    def pushed(column, **options):
        table, sink = pa.table({"title": column}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table)
        return refusal(service.post("sources/items/events", sink.getvalue().to_pybytes(), IN_ARROW))

    nested = pa.array([1])
    for _ in range(40):
        nested = pa.ListArray.from_arrays([0, 1], nested)

    assert pushed(["a"], compression="zstd") == (415, "body")
    assert pushed(pa.array(["a"]).dictionary_encode()) == (422, "rows.title")
    assert pushed(pa.ListArray.from_arrays([0, 30_000_000], pa.nulls(30_000_000))) == (413, "rows")
    assert pushed(nested) == (422, "rows.title")


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1], pa.timestamp("ms", "No/Where")),
        pa.array([2**31 - 1], pa.date32()),
        pa.array([(1, 2, 3)], pa.month_day_nano_interval()),
    ],
    ids=lambda values: str(values.type),
)
def test_arrow_values_that_python_cannot_hold_are_refused(service, values):
    body = arrow_stream(pa.table(dict.fromkeys(["user", "item", "t"], values)), {})

    assert refusal(service.post("sources/clicks/events", body, IN_ARROW)) == (422, "rows")


def test_damaged_bodies_never_give_500(service, lookup):
    candidates = pa.table({"item": ["7", "8"], "other": [[1.5], None]})
    bodies = {
        ARROW: arrow_stream(candidates, {"request": lookup["request"]}),
        "": json.dumps(lookup).encode(),
    }
    rng, statuses = random.Random(0), set()
    for content_type, whole in bodies.items():
        for _ in range(400):
            body = bytearray(whole)
            body[rng.randrange(len(body))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
            cut = rng.choice([len(body), len(body), rng.randrange(len(body))])
            statuses.add(service.post(FEED, bytes(body[:cut]), {"Content-Type": content_type}).status)

    assert {200, 400, 422} <= statuses <= {200, 400, 413, 415, 422}
