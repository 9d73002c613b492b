import json
import random

import pyarrow as pa
import pytest

from skewless.errors import InputError, StateError
from tests.support.sample_runs import START_MS, feed, record, samples_of, serve, warning_with

ITEMS = [{"item": 1, "price": 5.0, "t": START_MS}]
WINS = [record("r1", 1, 10), record("r1", 2, 10), record("r2", 1, 300)]
SHOWS = [record("r2", 1, 310), record("r1", 2, 20), record("r1", 1, 20), record("ghost", 1, 20)]
CLICKS = [record("r1", 1, 100), record("ghost", 1, 100)]
DATA = {"items": ITEMS, "shows": SHOWS, "clicks": CLICKS}


def test_the_table_has_the_documented_columns_order_and_metadata(tmp_path):
    definitions = feed(win={"pctr": "float64"})
    serve(tmp_path, definitions, [win | {"pctr": 0.5} for win in WINS], DATA)

    samples = samples_of(tmp_path, definitions, DATA)

    table, plan = samples.table, samples.summary["plan"]
    assert table.column_names == [
        *("request_id", "request_time", "impression_time", "user", "item", "position", "pctr"),
        *("clicks_1h", "double", "clicked", "weight", "verified"),
    ]
    assert table["impression_time"].type == table["request_time"].type == pa.timestamp("ms", "UTC")
    assert table.select(["request_id", "item"]).to_pydict() == {
        "request_id": ["r1", "r1", "r2"],
        "item": [1, 2, 1],
    }
    about = json.loads(table.schema.metadata[b"skewless"])
    assert [one["name"] for one in about.pop("spec")["inputs"]] == ["clicks_1h", "double"]
    assert about == {
        "served": ["clicks_1h", "double"],
        "format": 1,
        "scene": "s",
        "plan": plan,
        "plans": {plan: 3},
        "backfilled": [],
        "labels": ["clicked"],
        "per_request": ["request_id", "request_time", "user", "clicks_1h"],
    }


def test_the_summary_of_a_healthy_run(tmp_path):
    serve(tmp_path, feed(), WINS, DATA)

    samples = samples_of(tmp_path, feed(), DATA)

    summary = json.loads(json.dumps(samples.summary))
    assert (summary["impressions"], summary["samples"], summary["verified"]) == (4, 3, 3)
    assert summary["left_out"] == {"no_win": 1}
    assert summary["labels"] == {"clicked": {"positives": 1, "matched": 1, "unmatched": 1}}
    assert summary["hit_rates"] == pytest.approx({"activity": 1 / 3, "profile": 2 / 3})
    assert summary["wins"] == {"logged": 3, "request_lost": 0, "values_gone": 0}
    assert samples.warnings == []


@pytest.mark.parametrize("logged", [True, False])
def test_no_impressions_give_an_empty_table_of_the_same_shape(tmp_path, logged):
    if logged:
        serve(tmp_path, feed(), WINS, DATA)

    empty = samples_of(tmp_path, feed(), {})

    assert empty.table.num_rows == 0
    assert empty.table.schema == samples_of(tmp_path, feed(), DATA).table.schema
    assert empty.warnings == ["source 'shows' has no impressions"]


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [
        ([], "has no rows"),
        ([record("R1", 1, 100, dwell=1.0)], "keys never meet"),
        ([record("r1", 1, 8 * 3_600_000, dwell=1.0)], "times do not overlap"),
        ([record("r1", 1, 100, dwell=0.0)], "`where` holds for no row"),
    ],
)
def test_a_label_that_matches_nothing_is_explained(tmp_path, clicks, cause):
    labels = {
        "clicked": {"source": "clicks", "within": "2s", "where": "dwell > 0"},
        "again": {"source": "clicks", "within": "2s", "after": "clicked"},
    }

    warnings = samples_of(tmp_path, feed(labels=labels), DATA | {"clicks": clicks}).warnings

    assert cause in warning_with("label 'clicked' matched no event", warnings)
    assert "never happened" in warning_with("label 'again' matched no event", warnings)


@pytest.mark.parametrize(
    ("wins", "cause"),
    [
        ([], "holds no wins of scene 's'"),
        ([record("other", 1, 10)], "no impression joined a win: the keys never meet"),
        ([record("r1", 1, 10**7)], "times do not overlap"),
    ],
)
def test_impressions_that_join_nothing_are_explained(tmp_path, wins, cause):
    serve(tmp_path, feed(), wins)

    samples = samples_of(tmp_path, feed(), DATA)

    assert samples.summary["samples"] == 0
    assert warning_with(cause, samples.warnings)


def test_groups_that_were_served_empty_are_explained_at_every_stage(tmp_path):
    serve(tmp_path, feed(), WINS, {"clicks": [record("r0", 1, 0, user="U")]})

    samples = samples_of(tmp_path, feed(), DATA)

    assert samples.summary["hit_rates"] == {"activity": 0, "profile": 0}
    assert "keys never meet" in warning_with("group 'activity'", samples.warnings)
    assert "has no rows" in warning_with("group 'profile'", samples.warnings)


def test_a_column_label_that_is_never_positive_is_pointed_out(tmp_path):
    samples = samples_of(tmp_path, feed(labels={"top": {"of": "position == 1"}}), DATA)

    assert samples.warnings == ["label 'top' is positive for no impression"]


def test_request_times_in_another_unit_are_pointed_out(tmp_path):
    definitions = feed()
    definitions["sources"]["shows"]["columns"]["request_time"] = "int64"

    samples = samples_of(tmp_path, definitions, {"shows": [record("r", 1, 0, request_time=START_MS // 1000)]})

    assert samples.summary["left_out"] == {"too_late": 1}
    assert warning_with("window of its 'request_time'; check that column's unit", samples.warnings)


def test_a_run_with_nothing_closed_says_when_to_come_back(tmp_path):
    samples = samples_of(tmp_path, feed(), DATA, until_ms=START_MS)

    assert samples.summary["left_out"] == {"pending": 4}
    assert warning_with("the first closes at 2023-11-14T22:13:22.020Z", samples.warnings)


def test_a_label_that_is_only_run_after_is_not_written(tmp_path):
    click = {"source": "clicks", "within": "2s"}
    definitions = feed(labels={"clicked": click, "again": click | {"after": "clicked"}})

    table = samples_of(tmp_path, definitions, DATA, labels=["again"]).table

    assert {"clicked", "again"} & set(table.column_names) == {"again"}


def test_integer_request_ids_meet_the_served_text(tmp_path):
    definitions = feed()
    for source in ("shows", "clicks"):
        definitions["sources"][source]["columns"]["request_id"] = "int64"
    serve(tmp_path, definitions, [record("17", 1, 10)])

    table = samples_of(
        tmp_path, definitions, {"shows": [record(17, 1, 20)], "clicks": [record(17, 1, 30)]}
    ).table

    assert table.select(["request_id", "clicked"]).to_pylist() == [{"request_id": "17", "clicked": 1}]


@pytest.mark.parametrize("has_ids", [True, False])
def test_negative_sampling_is_unbiased_and_stable(tmp_path, has_ids):
    definitions = feed(labels={"top": {"of": "position == 1"}}, negatives={"label": "top", "rate": 0.25})
    shows = [record(f"r{n}" if has_ids else None, 1, n % 2, position=n % 10) for n in range(4000)]

    table = samples_of(tmp_path, definitions, {"shows": shows}).table

    weights = dict(zip(*table.select(["top", "weight"]).to_pydict().values(), strict=True))
    assert weights == {1: 1.0, 0: 4.0}
    assert table["top"].to_pylist().count(1) == 400
    assert sum(table["weight"].to_pylist()) == pytest.approx(4000, rel=0.08)
    longer_log = random.Random(0).sample([*shows, record("later", 1, 9, position=1)], 4001)
    assert samples_of(tmp_path, definitions, {"shows": longer_log}).table[:-1].equals(table)


def test_on_the_first_day_a_rank_is_among_all_of_the_requests_impressions(tmp_path):
    definitions = feed(features=["place"], labels={"top": {"of": "position == 1"}})
    definitions["scenes"]["s"]["negatives"] = {"label": "top", "rate": 1e-6}
    definitions["features"]["place"] = "request_share(item)"
    shows = [
        record("r", 1, 0, position=1),
        record("r", 3, 0),
        record(None, 5, 1, position=1),
        record(None, 5, 1),
    ]

    assert samples_of(tmp_path, definitions, {"shows": shows}).table["place"].to_pylist() == [0.25, 1.0]


def test_what_cannot_be_built_is_refused_with_the_cure(tmp_path):
    with pytest.raises(InputError, match="no label 'clikced'; did you mean 'clicked'"):
        samples_of(tmp_path, feed(), DATA, labels=["clikced"])
    with pytest.raises(InputError, match=r"source 'shows' must declare \{device: string\}"):
        samples_of(tmp_path, feed(request={"user": "string", "device": "string"}), DATA)
    with pytest.raises(StateError, match="not a state folder"):
        samples_of(tmp_path, feed(), DATA, state=tmp_path / "missing")
    bare = feed()
    del bare["scenes"]["s"]["impressions"], bare["scenes"]["s"]["labels"]
    with pytest.raises(InputError, match="has no `impressions`"):
        samples_of(tmp_path, bare, DATA)


@pytest.mark.parametrize("logged", [True, False], ids=["logged", "first_day"])
@pytest.mark.parametrize(
    ("ahead_ms", "fast_requests", "warns"), [(299_999, 2, True), (300_000, 2, False), (5000, 1, False)]
)
def test_impressions_just_before_their_requests_point_to_a_fast_clock(
    tmp_path, logged, ahead_ms, fast_requests, warns
):
    definitions = feed(
        impressions={"source": "shows", "within": "1s", "early": "0s", "request_time": "asked"}
    )
    definitions["sources"]["shows"]["columns"]["asked"] = {"type": "timestamp", "unit": "ms"}
    wins = [record(f"r{n}", 1, n + ahead_ms * (n < fast_requests)) for n in range(150)]
    shows = [record(f"r{n}", 1, n, asked=win["t"]) for n, win in enumerate(wins)]
    if logged:
        serve(tmp_path, definitions, wins)

    samples = samples_of(tmp_path, definitions, {"shows": shows})

    assert samples.summary["left_out"] == {"too_early": fast_requests}
    said = [
        warning for warning in samples.warnings if "clock may be fast" in warning and "`early`" in warning
    ]
    assert [warning.partition(" are ")[0] for warning in said] == ["2 of 150 impressions"] * warns
