"""The sources' files differ here from what was ingested, so a value shows where it came from."""

from tests.support.sample_runs import START_MS, feed, record, samples_of, serve, warning_with

INGESTED = {"items": [{"item": 1, "price": 5.0, "t": START_MS}], "clicks": [record("r0", 1, 1)]}
FILES = {
    "items": [{"item": 1, "price": 7.0, "brand": "b", "t": START_MS}],
    "clicks": [record("r0", 1, after_ms, dwell=2.0) for after_ms in (1, 2, 3, 15)],
    "shows": [record("r1", 1, 20, device="ios"), record("r2", 1, 520, device="web")],
}


def under(tmp_path, definitions: dict):
    serve(tmp_path, feed(), [record("r1", 1, 10)], INGESTED)
    return samples_of(tmp_path, definitions, FILES)


def test_unchanged_features_keep_what_was_served_and_new_ones_are_as_of_the_request(tmp_path):
    newer = feed(features=["clicks_1h", "double", "dwell_1h", "both"])
    newer["groups"]["activity"]["features"]["dwell"] = {"agg": "sum", "of": "dwell", "windows": ["1h"]}
    newer["features"]["both"] = "price + dwell_1h"

    samples = under(tmp_path, newer)

    assert samples.table.select(["clicks_1h", "double", "dwell_1h", "both", "verified"]).to_pylist() == [
        {"clicks_1h": 1, "double": 10.0, "dwell_1h": 6.0, "both": 11.0, "verified": True}
    ]
    assert samples.summary["backfilled"] == ["both", "dwell_1h"]


def test_a_changed_feature_and_all_that_use_it_are_recomputed(tmp_path):
    newer = feed()
    newer["groups"]["profile"]["ttl"] = "1d"

    samples = under(tmp_path, newer)

    assert samples.table.select(["clicks_1h", "double"]).to_pylist() == [{"clicks_1h": 1, "double": 14.0}]
    assert samples.summary["backfilled"] == ["double"]


def test_a_new_name_stage_or_source_column_changes_no_meaning(tmp_path):
    newer = feed(features=["taps_1h", "double"])
    activity = newer["groups"]["activity"]
    activity |= {"features": {"taps": activity["features"]["clicks"]}, "stage": "impression"}
    newer["sources"]["items"]["columns"]["brand"] = "string"

    samples = under(tmp_path, newer)

    assert samples.table.select(["taps_1h", "double"]).to_pylist() == [{"taps_1h": 1, "double": 10.0}]
    assert samples.summary["backfilled"] == []


def test_what_was_never_logged_comes_from_the_impression_or_is_null(tmp_path):
    newer = feed(request={"user": "string", "device": "string"}, win={"pctr": "float64"}, features=["place"])
    newer["sources"]["shows"]["columns"]["device"] = "string"
    newer["features"]["place"] = "request_share(price)"

    samples = under(tmp_path, newer)

    assert samples.table.select(["device", "pctr", "place"]).to_pylist() == [
        {"device": "ios", "pctr": None, "place": None}
    ]
    assert warning_with("do not hold them: pctr, place", samples.warnings)


def test_logs_of_two_plans_join_in_one_run(tmp_path):
    newer = feed()
    newer["features"]["double"] = "price * 2 + 1"
    serve(tmp_path, feed(), [record("r1", 1, 10), record("r2", 1, 11)], INGESTED)
    serve(tmp_path, newer, [record("r2", 1, 500)])

    samples = samples_of(tmp_path, newer, FILES)

    assert samples.table.select(["double", "verified"]).to_pydict() == {
        "double": [11.0] * 2,
        "verified": [True] * 2,
    }
    assert list(samples.summary["plans"].values()) == [1, 1]
