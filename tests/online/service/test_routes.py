import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import skewless
from skewless.online.service.encoding import ARROW, JSON, arrow_stream

pytestmark = pytest.mark.slow

FEED = "scenes/feed/features"


@pytest.fixture
def client(service):
    with skewless.Client(service.url) as opened:
        yield opened


def test_json_has_each_feature_for_each_candidate(service, project, lookup):
    answer = service.post(FEED, {**lookup, "request_id": "r1"}).json

    assert (answer["request_id"], answer["degraded"]) == ("r1", False)
    assert answer["plan"] == skewless.load(project).fingerprint
    assert answer["features"] == {
        "price": [12.5, 80.0, None],
        "hour": [9, 9, 9],
        "band": [1, 2, None],
        "part_of_day": [1, 1, 1],
        "sold": [True, False, None],
        "title": ['a "b"\n\\ é', "", None],
        "sizes": [[1, None, 3], [], None],
        "recent_all": [[7, 7]] * 3,
        "clicks_all": [{"5": 1, "7": 2}] * 3,
        "item": [7, 2**63 - 1, 8],
    }


def test_64_bit_ids_survive_as_numbers_and_as_text(service, lookup):
    lookup["candidates"]["item"] = [str(2**63 - 1), 2**63 - 2, None, -(2**63), str(2**53 + 1)]
    features = service.post(FEED, lookup).json["features"]

    assert features["item"] == [2**63 - 1, 2**63 - 2, None, -(2**63), 2**53 + 1]
    assert features["price"] == [80.0, None, None, None, None]


def test_a_scene_without_candidates_gives_one_row(service):
    request = {"item": 7, "at": "2025-03-01T09:00:00Z", "tags": ["a", None], "share": 2, "new": None}
    features = service.post("scenes/single/features", {"request": request}).json["features"]

    assert features == {
        "price": [12.5],
        "at": [1740819600000],
        "tags": [["a", None]],
        "share": [2],
        "new": [None],
    }


@pytest.mark.parametrize("ids", [[7, 2**63 - 1, 8], [7], []])
def test_the_client_gets_what_the_sdk_gets(client, project, items, lookup, tmp_path, ids):
    arguments = ("feed", {**lookup["request"], "user": "u2"}, {"item": ids})
    with skewless.Online(skewless.load(project), tmp_path) as online:
        online.ingest("items", items)
        served = online.request(*arguments)
    tensors = client.tensors(*arguments)

    assert client.features(*arguments).to_arrow().equals(served.to_arrow())
    assert (tensors.dense_names, tensors.sparse_names) == (served.dense_names, served.sparse_names)
    np.testing.assert_array_equal(tensors.dense, served.dense, strict=True)
    np.testing.assert_array_equal(tensors.sparse, served.sparse, strict=True)
    np.testing.assert_array_equal(tensors.matrix, served.matrix, strict=True)
    np.testing.assert_equal(tensors.lists, served.lists)


def test_tensors_send_what_candidates_share_once(service, client, lookup):
    tensors = service.post(FEED, {**lookup, "layout": "tensors"}).json["tensors"]
    recent = client.tensors("feed", *lookup.values()).lists["recent_all"]

    assert tensors["dense_names"] == ["price", "hour", "sold", "item"]
    assert tensors["request"] == {
        "rows": 1,
        "dense": {"columns": [1], "values": [9]},
        "sparse": {"columns": [1], "values": [1]},
        "lists": {"recent_all": {"values": [7, 7], "offsets": [0, 2]}},
    }
    assert tensors["candidates"]["sparse"] == {"columns": [0], "values": [1, 2, -1]}
    assert tensors["candidates"]["dense"]["values"][:3] == [12.5, 1, 7]
    assert tensors["candidates"]["lists"] == {"sizes": {"values": [1, -1, 3], "offsets": [0, 3, 3, 3]}}
    assert (recent.values.tolist(), recent.offsets.tolist()) == ([7] * 6, [0, 2, 4, 6])


@pytest.mark.parametrize("share", [1e300, -1e300])
@pytest.mark.filterwarnings("ignore:overflow")
def test_json_tensors_equal_arrows_beyond_the_range_of_float32(service, client, share):
    request = {"item": 8, "at": None, "tags": None, "share": share, "new": True}
    tensors = service.post("scenes/single/features", {"request": request, "layout": "tensors"}).json[
        "tensors"
    ]
    dense = np.array(tensors["request"]["dense"]["values"], np.float64).astype(np.float32)

    np.testing.assert_array_equal(dense, [np.nan, share * np.inf, 1])
    np.testing.assert_array_equal(dense, client.tensors("single", request).dense[0])


def test_an_arrow_body_is_read_as_json_is(service, lookup):
    body = arrow_stream(pa.table(lookup["candidates"]), {"request": lookup["request"], "request_id": "r2"})
    answer = service.post(FEED, body, {"Content-Type": ARROW}).json

    assert answer["request_id"] == "r2"
    assert answer["features"] == service.post(FEED, lookup).json["features"]


@pytest.mark.parametrize(
    "candidates",
    [
        {"item": np.array([7, 0, 8])[::2]},
        {"item": pd.Series([7, 8])},
        pd.DataFrame({"item": pd.Categorical(["7", "8"])}),
        pl.DataFrame({"item": ["7", "8"]}),
    ],
)
def test_the_client_takes_arrays_and_tables(client, candidates):
    assert client.features("lenient", {}, candidates).to_arrow()["price"].to_pylist() == [12.5, None]


@pytest.mark.parametrize(
    ("accept", "expected"),
    [("*/*", JSON), (f"{ARROW}, */*", ARROW), (f"{ARROW};q=0.5, {JSON}", JSON), (f"{JSON};q=0, */*", ARROW)],
)
def test_accept_chooses_the_format(service, lookup, accept, expected):
    assert service.post(FEED, lookup, {"Accept": accept}).headers["content-type"] == expected


def test_a_request_gets_the_plan_that_it_names_or_409(service, lookup):
    plan = service.get("/readyz").json["plan"]
    assert service.post(FEED, {**lookup, "plan": plan}).json["plan"] == plan

    with (
        skewless.Client(service.url, plan="0" * 16) as client,
        pytest.raises(skewless.ServiceError) as refused,
    ):
        client.features("feed", *lookup.values())
    assert (refused.value.status, refused.value.field) == (409, "plan")
    assert plan in str(refused.value)


def test_wins_are_taken_in_json_and_in_arrow(service, client, lookup):
    (before,) = service.metric("wins_total", outcome="matched")
    answer = client.features("feed", *lookup.values(), request_id=12)
    client.won(answer, np.array([2, 0]), {"score": [0.5, None]})
    client.won(answer, np.array([1]), pa.table({"score": [0.1]}))

    assert service.metric("wins_total", outcome="matched") == [before + 2]


def test_pushed_rows_are_served_and_a_bad_batch_changes_nothing(client):
    row = {"item": 50, "price": 1.0, "title": "x", "sizes": [1], "sold": True}
    assert client.ingest("items", pl.DataFrame([row])) == 1
    with pytest.raises(skewless.ServiceError, match="row 2: column 'price'"):
        client.ingest("items", [{**row, "price": 2.0}, {**row, "item": 51, "price": "dear"}])

    assert client.features("lenient", {}, {"item": [50, 51]}).to_arrow()["price"].to_pylist() == [1.0, None]


def test_metrics_tell_of_latency_nulls_and_freshness(service, lookup):
    def counts():
        return np.array(
            [
                sum(service.metric("request_seconds_bucket", route="features", scene="feed", le="+Inf")),
                sum(service.metric("group_values_total", group="profile")),
                sum(service.metric("group_nulls_total", group="profile")),
            ]
        )

    before = counts()
    for _ in range(16):  # Nulls are counted in one request of so many.
        service.post(FEED, lookup)
    service.post("scenes/made_up/features", json.dumps(lookup))

    assert (counts() - before).tolist() == [16, 12, 4]
    assert service.metric("source_event_age_seconds", source="clicks")[0] > 86_400
    assert service.metric("log_records_total", outcome="dropped") == [0]
    assert b"made_up" not in service.get("/metrics").body
