import copy
import csv
import json

import pytest
from playwright.sync_api import expect

import skewless
from skewless.consistency.check.run import check
from skewless.consistency.differences.findings import FeatureFindings, Report
from skewless.consistency.report.files import write_report
from skewless.offline.lookup.history import History
from tests.support.browser import chromium
from tests.support.projects import write_project

MARKUP = "</code><script>document.title = 'ran'</script><img src=x>"

DEFINITIONS = {
    "sources": {"users": {"kind": "table", "columns": {"user": "string", "city": "string", "age": "int64"}}},
    "groups": {
        "profile": {
            "source": "users",
            "key": ["user"],
            "features": {"city": {"column": "city"}, "age": {"column": "age"}},
        }
    },
    "features": {"adult": "age >= 18"},
    "scenes": {"s": {"request": {"user": "string"}, "features": ["adult", "age", "city"]}},
}


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """Three users' cities differ, and one's age."""
    folder, texts = tmp_path_factory.mktemp("report"), [MARKUP, "=1+1", "x" * 5000]
    files = [{"user": text, "city": None, "age": 30} for text in texts]
    plan = write_project(folder, DEFINITIONS, {"users": files})
    clock = iter(range(1_700_000_000_000, 1_800_000_000_000, 1000)).__next__
    with skewless.Online(plan, folder / "state", clock=clock) as online:
        online.ingest(
            "users", [{"user": text, "city": text, "age": 30 - 35 * (text == MARKUP)} for text in texts]
        )
        for text in texts:
            online.won(online.request("s", {"user": text}, request_id=text[:100]))
    return check(plan, "s", folder / "state", History(plan))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    problems = []
    with browser.new_context(viewport={"width": 400, "height": 700}, offline=True) as context:

        def show(report):
            write_report(report, tmp_path)
            page = context.new_page()
            page.on("console", lambda message: problems.append(message.text))
            page.on("pageerror", problems.append)
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield show
    assert problems == []


def names(page):
    return page.locator("#features tbody tr:visible td:first-child")


def test_the_json_has_the_counts_and_values_as_they_are(failed, tmp_path):
    write_report(failed, tmp_path / "new")
    found = json.loads((tmp_path / "new" / "report.json").read_text())
    assert (found["version"], found["passed"], found["rows"], found["mismatched_rows"]) == (1, False, 3, 3)
    assert found["features"]["city"]["causes"] == {"changed_data": 3}
    assert found["features"]["city"]["examples"][0]["served"] == MARKUP


def test_a_formula_stays_text_in_a_spreadsheet_and_a_negative_number_a_number(failed, tmp_path):
    write_report(failed, tmp_path)
    with open(tmp_path / "examples.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["request_id"], row["served"]) for row in rows if "1+1" in row["served"]] == [("'=1+1",) * 2]
    assert [row["served"] for row in rows if row["feature"] == "age"] == ["-5"]
    assert '"city",3,3,0,0,3,' in (tmp_path / "features.csv").read_text("utf-8")


@pytest.mark.slow
def test_the_verdict_and_the_root_cause_come_first_and_a_feature_leads_to_its_examples(show, failed):
    page = show(failed)
    expect(page.locator("h1")).to_have_text("Online and offline differ in 3 of 3 rows")
    expect(page.locator(".finding summary")).to_be_in_viewport()
    expect(page.locator(".finding summary")).to_contain_text("changed_data in source users")
    page.locator("#features").get_by_role("link", name="age").click()
    expect(page.locator(":target .served")).to_have_text(["-5"])
    expect(page.locator(":target .plot")).to_be_visible()
    expect(page.locator(":target .bars .count")).to_have_text(["1 / 0", "2 / 3"])


@pytest.mark.slow
def test_the_table_sorts_and_filters(show, failed):
    page = show(failed)
    expect(names(page)).to_have_text(["city", "adult", "age"])
    page.get_by_role("button", name="Max error").click()
    expect(names(page).first).to_have_text("age")
    page.get_by_role("button", name="Feature").click()
    page.get_by_role("button", name="Feature").click()
    expect(names(page)).to_have_text(["city", "age", "adult"])
    page.get_by_role("searchbox").fill("ADU")
    expect(names(page)).to_have_text(["adult"])


@pytest.mark.slow
def test_markup_stays_text_and_long_values_do_not_widen_a_phones_page(show, failed):
    page = show(failed)
    assert page.title() == "Failed: check of s"
    expect(page.locator(".served").first).to_have_text(json.dumps(MARKUP))
    assert (page.locator("script").count(), page.locator("img, link, iframe").count()) == (1, 0)
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.slow
def test_a_thousand_differing_features_make_a_small_page_that_sorts(show, failed, tmp_path):
    report = copy.copy(failed)
    report.features = {f"f{number}": failed.features["age"] for number in range(1000)}
    page = show(report)
    page.get_by_role("button", name="Feature").click()
    page.get_by_role("button", name="Feature").click()
    expect(names(page).first).to_have_text("f999")
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


@pytest.mark.slow
@pytest.mark.parametrize(("compared", "words"), [(3, "agree in 3 of 3 rows"), (0, "Nothing was compared")])
def test_other_verdicts_show_in_light_and_dark(show, compared, words):
    page = show(Report("feed", "abc", {"price": FeatureFindings(compared=compared)}, rows=compared))
    expect(page.locator("h1")).to_contain_text(words)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)
