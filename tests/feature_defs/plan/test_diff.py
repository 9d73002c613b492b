import pytest

from skewless.feature_defs.plan.diff import diff_plans, render_changes


def names(changes, what):
    return {change.name: change.kind for change in changes if change.what == what}


def rebuilds(changes):
    return [rebuild for change in changes for rebuild in change.rebuild]


def test_layout_and_descriptions_change_nothing(plan, edited):
    new = edited(
        ("owner: ranking", "owner: others  # Handed over."), ("click / clicks_1h", "click/(clicks_1h)")
    )

    assert render_changes(diff_plans(plan, new)) == "Nothing changed in meaning, and nothing must be rebuilt."


def test_a_change_spreads_to_all_that_use_it(plan, edited):
    changes = diff_plans(plan, edited(("cents > 0", "cents > 1")))

    direct = ["user_spend_90m", "user_spend_all", "spend_per_click", "spend_share"]
    assert names(changes, "feature") == {
        prefix + name: "changed" for name in direct for prefix in ("", "seller_")
    }
    assert rebuilds(changes) == [
        "the stored state of group seller_history",
        "the stored state of group user_history",
        "the samples of scene feed, and models trained on them",
        "the samples of scene fraud, and models trained on them",
    ]
    text = render_changes(changes)
    assert (
        "was sum of cents where cents > 0, window all, now sum of cents where cents > 1, window all" in text
    )
    assert "feature spend_share: changed in meaning\n  uses spend_per_click, which changed" in text
    assert "Scenes touched: feed, fraud\nOwners touched: feed-team, growth" in text


def test_a_change_spreads_through_a_chained_key(plan, edited):
    changes = diff_plans(plan, edited(("k: 50", "k: 20")))

    assert names(changes, "feature")["recent_item_price"] == "changed"
    assert names(changes, "scene") == {"feed": "changed"}


def test_added_and_removed_features(plan, edited):
    changes = diff_plans(plan, edited(("windows: [1h, 1d]", "windows: [1h, 7d]")))

    assert names(changes, "feature") == {"item_shows_1d": "removed", "item_shows_7d": "added"}
    assert rebuilds(changes) == ["the stored state of group item_exposure"]


def test_a_source_changes_only_the_features_that_read_the_changed_column(plan, edited):
    changes = diff_plans(plan, edited(("price * 100", "price * 1000")))

    assert "user_spend_all" in names(changes, "feature")
    assert "user_clicks_1d" not in names(changes, "feature")
    assert "label revenue" in render_changes(changes) and "label clicked" not in render_changes(changes)


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [
        ("data/shows.csv", "logs/shows.csv", "path: was data/shows.csv, now logs/shows.csv"),
        ("audit: 0.05", "audit: 0.5", "audit: was 0.05, now 0.5"),
        ("owner: ranking", "stage: impression", "stage of item_shows_1h: was rank_win, now impression"),
    ],
)
def test_changes_that_rebuild_nothing(plan, edited, old, new, detail):
    [change] = diff_plans(plan, edited((old, new)))

    assert (change.details, change.scenes, change.rebuild) == ((detail,), ("feed",), ())


def test_renaming_a_group_changes_no_feature_or_scene(plan, edited):
    changes = diff_plans(plan, edited(("item_exposure:", "exposure:")))

    assert [(change.what, change.name, change.kind, change.rebuild) for change in changes] == [
        ("group", "exposure", "added", ()),
        ("group", "item_exposure", "removed", ()),
    ]


def test_a_ttl_changes_samples_and_which_rows_the_store_keeps(plan, edited):
    changes = diff_plans(plan, edited(("ttl: 90d", "ttl: 30d")))

    assert sorted(rebuilds(changes)) == [
        "the samples of scene feed, and models trained on them",
        "the stored state of group item_profile",
        "the stored state of group recent_profile",
    ]
