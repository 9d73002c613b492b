import subprocess
import sys
from pathlib import Path

import pytest

from skewless.feature_defs.expressions.printing import to_text
from skewless.feature_defs.parsing.durations import parse_duration
from skewless.feature_defs.plan.records import About
from skewless.pipelines.aggregation.state.summaries import state_fingerprint
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, list_of, map_of
from skewless.pipelines.specs.definitions import Field, SourceColumn, TimeColumn, Window
from skewless.pipelines.specs.expressions import names_in


def stages(plan):
    return {read.group.name: read.stage for read in plan.scene("feed").reads}


def test_a_source_has_its_raw_fields_identity_and_location(plan):
    taps = plan.source("taps")

    assert taps.fields == {"type": Field("type", STRING), "price": Field("price", FLOAT64)}
    assert taps.id == ("batch", "index")
    assert (taps.types["batch"], taps.types["index"]) == (STRING, INT64)
    assert taps.columns["request_id"] == SourceColumn(STRING, "ctx.rid")
    assert (taps.time, taps.delay_ms, taps.dedupe_ms) == (TimeColumn("times", "s"), 600_000, 7_200_000)
    assert plan.source("items").types["sizes"] == map_of(STRING, INT64)
    folder = Path(plan.about["source"]["old_taps"].file).parent
    old = plan.locations["old_taps"]
    assert old.paths == (str(folder / "old/*.csv"), "s3://bucket/taps")
    assert (old.delimiter, old.decimal, old.max_bad_rows) == (";", ",", 0.01)


def test_a_union_has_the_columns_that_its_members_share(plan):
    clicks = plan.source("clicks")

    assert [leaf.name for leaf in clicks.leaves] == ["taps", "old_taps"]
    assert set(clicks.columns) == {"cents", "request_id", "item_id", "user_id", "category"}
    assert "clicks" not in plan.locations


def test_a_computed_column_may_read_the_raw_field_of_its_own_name(edited):
    taps = edited(("round(price * 100)", "round(cents * 1.5)")).source("taps")

    assert Field("cents", FLOAT64) in taps.fields.values()
    assert not taps.fields.keys() & taps.columns.keys()


def test_a_declared_time_column_is_read_as_the_sources_time_is(edited):
    shows = edited(("like: bool", "like: bool, ts: timestamp")).source("shows")

    assert shows.columns["ts"].time == TimeColumn("ts", "ms")


def test_a_column_whose_name_is_no_identifier_can_stand_alone(edited):
    plan = edited(("like: bool", "is liked: bool"), ("{of: like}", "{of: is liked}"))

    assert to_text(plan.scene("feed").labels["liked"].of) == "is liked"


def test_stored_features_are_named_by_part_and_window(plan):
    features = plan.groups["user_history"].features

    assert {name: str(spec.type) for name, spec in features.items()} == {
        "user_clicks_1d": "int64",
        "user_spend_90m": "int64",
        "user_spend_all": "int64",
        "user_categories_7d": "map<string, int64>",
        "user_recent_item_id_30d": "list<int64>",
        "user_recent_category_30d": "list<string>",
        "user_recent_age_30d": "list<int64>",
        "user_heat_all": "float64",
        "user_prices_1d": "list<float64>",
    }
    assert features["user_heat_all"].options == {"half_life": 21_600_000}
    assert features["user_prices_1d"].options["quantiles"] == (0.5, 0.9)
    assert features["user_recent_age_30d"].window.step_ms == 1


@pytest.mark.parametrize(
    ("window", "step"),
    [
        ("11999ms", "1ms"),
        ("12s", "1s"),
        ("2m", "10s"),
        ("59m", "1m"),
        ("1h", "5m"),
        ("7d", "1h"),
        ("30d", "1d"),
    ],
)
def test_default_steps(edited, window, step):
    plan = edited(("windows: [1h, 1d]", f"windows: [{', '.join({'1h', window})}]"))

    spec = plan.groups["item_exposure"].features[f"item_shows_{window}"]
    assert spec.window == Window(parse_duration(window), parse_duration(step))


def test_a_scene_reads_only_what_it_needs_and_keys_come_before_their_users(plan):
    reads = {read.group.name: read for read in plan.scene("feed").reads}
    order = list(reads)

    assert set(reads["user_history"].features) == {
        "user_spend_all",
        "user_clicks_1d",
        "user_recent_item_id_30d",
    }
    assert order.index("item_profile") < order.index("seller_history")
    assert order.index("user_history") < order.index("recent_profile")
    assert reads["recent_profile"].list_binding == "user_recent_item_id_30d"
    assert plan.scene("feed").features["recent_item_price"] == list_of(FLOAT64)
    assert [read.features for read in plan.scene("fraud").reads] == [("user_spend_90m",)]
    assert plan.scene("fraud").key == ()


def test_default_stages_follow_the_key(plan):
    assert stages(plan) == {
        "item_exposure": "rank_win",
        "item_profile": "impression",
        "user_history": "request",
        "everyone": "request",
        "seller_history": "rank_win",
        "recent_profile": "impression",
    }


@pytest.mark.parametrize(("asked", "given"), [("request", "rank_win"), ("impression", "impression")])
def test_a_group_keyed_by_the_candidate_may_ask_for_a_stage(edited, asked, given):
    assert stages(edited(("owner: ranking", f"stage: {asked}")))["item_exposure"] == given


def test_use_shares_state_and_rebinds_what_lies_between(plan):
    derived = plan.scene("feed").derived

    assert state_fingerprint(plan.groups["seller_history"]) == state_fingerprint(plan.groups["user_history"])
    assert names_in(derived["seller_spend_share"]) == ["seller_spend_per_click", "clicks_1h"]
    assert names_in(derived["seller_spend_per_click"]) == ["seller_user_spend_all", "seller_user_clicks_1d"]


def test_groups_used_under_one_prefix_are_rebound_together(edited):
    plan = edited(("  everyone:", "  sellers: {use: everyone, prefix: seller_}\n  everyone:"))

    share = plan.scene("feed").derived["seller_spend_share"]
    assert names_in(share) == ["seller_spend_per_click", "seller_clicks_1h"]


def test_an_inner_operator_across_candidates_gets_a_logged_feature_of_its_own(plan):
    scene = plan.scene("feed")

    [hidden] = scene.across
    assert to_text(scene.derived[hidden]).startswith("request_rank(item_price")
    assert hidden in to_text(scene.derived["price_rank"])
    assert hidden in scene.logged_per_winner and hidden not in scene.features


def test_a_scenes_column_hides_a_feature_that_it_does_not_list(edited):
    plan = edited(("device: string", "clicks_1h: float64"))

    assert "everyone" not in stages(plan)


def test_labels_are_typed_and_ordered(plan):
    labels = plan.scene("feed").labels

    assert {name: label.type for name, label in labels.items()} == dict.fromkeys(labels, INT64)
    assert list(labels).index("clicked") < list(labels).index("revenue")


def test_an_old_log_needs_no_request_id_and_may_hold_the_requests_time(load_text):
    plan = load_text("""
        sources:
          log: {kind: events, time: ts, columns: {item: int64, click: int64, request_time: timestamp}}
        scenes:
          s: {candidate: {item: int64}, features: [item], impressions: {source: log, within: 1m},
              labels: {clicked: {of: click}}}
    """)

    assert plan.scene("s").impressions.request_time == "request_time"


def test_owner_and_tags_reach_a_groups_features(plan):
    about = plan.about["feature"]["item_shows_1d"]

    assert about == About(about.file, 47, "ranking", None, ("popularity",))


def test_loading_imports_neither_numba_nor_pandas():
    program = (
        "import sys; from skewless.feature_defs.compiler.passes import load; load(sys.argv[1]);"
        "print({'numba', 'pandas'} & set(sys.modules))"
    )

    result = subprocess.run(
        [sys.executable, "-c", program, Path(__file__).parents[1]], capture_output=True, text=True
    )

    assert result.stdout.strip() == "set()", result.stderr
