import json

import pytest

from skewless.feature_defs.plan.descriptions import describe, render_description


def test_the_description_is_plain_json(plan):
    description = describe(plan)

    assert json.loads(json.dumps(description)) == description
    assert description["groups"]["seller_history"]["key"] == {"user_id": "item_seller"}
    assert description["groups"]["item_exposure"]["features"]["item_shows_1h"]["step_ms"] == 300_000


@pytest.mark.parametrize(
    "line",
    [
        "group item_exposure: from shows, key item_id <- item_id (owner: ranking)",
        "item_shows_1h int64 count window 1h, step 5m",
        "user_spend_all int64 sum of cents where cents > 0 window all",
        "user_heat_all float64 decayed_sum(half_life=6h) of cents window all",
        "rank_win stage seller_history, key user_id <- item_seller: "
        "seller_user_spend_all, seller_user_clicks_1d",
        "request stage everyone, global: clicks_1h",
        "derived price_bucket: int64 = bucketize(item_price, [10, 50, 200])",
        "label revenue: int64 = sum of cents in clicks, within 7d, after clicked, "
        "matched on user_id, item_id",
    ],
)
def test_the_text_shows_bindings_stages_types_and_steps(plan, line):
    assert line in [" ".join(printed.split()) for printed in render_description(describe(plan)).splitlines()]
