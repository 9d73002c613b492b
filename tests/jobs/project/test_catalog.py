import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.cli import refusal_of, run, summary_of

MARKUP = "</p><script>document.title = 'ran'</script><img src=x>"
MORE = f"""
groups:
  again: {{source: clicks, key: [item_id], tags: legacy, features: {{hits: {{agg: count, windows: 24h}}}}}}
features:
  rate:
    expr: (hits_24h+1) / (item_shows_1d + 20)
    description: {json.dumps(MARKUP)}
    deprecated: use item_ctr
  near_rate: {{expr: (hits_24h + 2) / (item_shows_1d + 20), deprecated: true}}
scenes:
  shop: {{owner: commerce, candidate: {{item_id: int64}}, features: [rate]}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    run("init", folder)
    (folder / "more.yaml").write_text(MORE)
    (folder / "samples.jsonl").write_text(
        "".join(json.dumps({"rate": rate}) + "\n" for rate in (0.5, 0.5, 1.0, None))
    )
    return folder


def found(folder, *arguments):
    return {feature["name"]: feature for feature in summary_of("catalog", folder, *arguments)["features"]}


@pytest.mark.parametrize(
    ("flag", "names"),
    [
        ("unused", ["item_dwell_7d", "item_dwell_all", "near_rate"]),
        ("deprecated", ["near_rate"]),
        ("deprecated-in-use", ["rate"]),
        ("duplicate", ["hits_24h", "item_clicks_1d", "item_ctr", "rate"]),
    ],
)
def test_flags(folder, flag, names):
    assert [*found(folder, "--flag", flag)] == names


def test_a_search_needs_every_word_and_tells_who_uses_the_feature(folder):
    [feature] = found(folder, "LEGACY", "clicks").values()
    assert (feature["used_by"], feature["scene_owners"]) == (["near_rate", "rate"], ["commerce"])
    assert (feature["types"], feature["stages"], feature["same_as"]) == (
        ["int64"],
        ["rank_win"],
        ["item_clicks_1d"],
    )
    assert "0 of 15 features" in run("catalog", folder, "legacy", "nowhere").stdout


def test_samples_give_coverage_and_distribution(folder):
    rate = found(folder, "--samples", folder / "samples.jsonl")["rate"]
    assert (rate["coverage"], rate["bins"]) == (0.75, [["0.5", 2], ["1.0", 1], ["null", 1]])
    assert "no column that is a feature" in refusal_of(
        "catalog", folder, "--samples", folder / "data/items.csv"
    )


@pytest.mark.slow
def test_the_site_searches_links_and_draws_lineage_and_loads_nothing(folder, tmp_path):
    run("catalog", folder, "--out", tmp_path, "--samples", folder / "samples.jsonl")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 400, "height": 700})
        page.goto((tmp_path / "index.html").as_uri())
        names, rate = page.locator(".feature:visible > summary > code:first-child"), page.locator("#f-rate")

        page.get_by_label("Search the features").fill("Commerce nowhere")
        expect(page.locator("#shown")).to_have_text("No feature matches")
        page.get_by_label("Search the features").fill("shop")
        page.get_by_label("Flag").select_option("deprecated-in-use")
        expect(names).to_have_text(["rate"])

        rate.locator("summary").click()
        expect(rate.locator("p")).to_have_text(MARKUP)
        expect(rate.locator(".profile h3")).to_have_text("Coverage 75.0% of 4 samples")
        lineage = ["clicks", "shows", "again", "item_exposure", "hits_24h", "item_shows_1d", "rate", "shop"]
        expect(rate.locator("svg .name")).to_have_text(lineage)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400

        rate.locator("svg a", has_text="hits_24h").click()
        expect(page.locator("#f-hits_24h pre")).to_be_in_viewport()
        assert page.locator("img, link, iframe").count() == 0
        assert page.evaluate("performance.getEntriesByType('resource').length") == 0
