import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from skewless.consistency.findings import FeatureFindings, Report
from skewless.consistency.report import write_report

MARKUP = "</code><script>document.title = 'ran'</script><img src=x>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def failed_report(text=MARKUP):
    row = {
        "request_id": text,
        "request_time": "2025-03-01T09:00:00.000Z",
        "key": {text: text},
        "evidence": "log",
    }
    price = FeatureFindings(
        5000, 1, {"unexplained": 1}, examples=[{**row, "served": text, "recomputed": None}]
    )
    features = {"fine": FeatureFindings(5000), text: FeatureFindings(5000, suspected=1), "price": price}
    return Report(text, "abc", features, {}, 5000, 2, 1, [row], {"none": 1}, warnings=[text])


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    with browser.new_context(viewport={"width": 400, "height": 700}) as context:

        def show(report):
            write_report(report, tmp_path)
            page = context.new_page()
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield show


def test_the_json_has_the_counts(tmp_path):
    write_report(failed_report(), tmp_path / "new")
    found = json.loads((tmp_path / "new" / "report.json").read_text())
    assert (found["version"], found["passed"], found["rows"], found["mismatched_rows"]) == (1, False, 5000, 2)
    assert found["features"]["price"]["causes"] == {"unexplained": 1}
    assert found["features"]["price"]["examples"][0]["served"] == MARKUP


@pytest.mark.slow
def test_the_verdict_comes_first_and_the_worst_feature_leads_to_its_examples(show):
    page = show(failed_report())
    expect(page.locator("h1")).to_have_text("Online and offline differ in 2 of 5,000 rows")
    expect(page.locator("h1")).to_be_in_viewport()
    results = page.locator("#features td:nth-child(2)")
    expect(results).to_have_text(["Differs in <0.1%", "Suspect in <0.1%", "Agrees"])
    page.get_by_role("link", name="price").click()
    expect(page.locator(":target .value")).to_have_text([json.dumps(MARKUP), "null"])


@pytest.mark.slow
def test_markup_in_names_and_values_stays_text_and_the_page_loads_nothing(show):
    page = show(failed_report())
    assert page.title() == f"Failed: check of {MARKUP}"
    assert page.locator("script, img, link, iframe").count() == 0
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


@pytest.mark.slow
def test_long_values_do_not_widen_a_phones_page(show):
    assert show(failed_report("x" * 5000)).evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.slow
@pytest.mark.parametrize(("compared", "words"), [(3, "agree in 3 of 3 rows"), (0, "Nothing was compared")])
def test_other_verdicts_show_in_light_and_dark(show, compared, words):
    page = show(Report("feed", "abc", {"price": FeatureFindings(compared)}, {}, compared))
    expect(page.locator("h1")).to_contain_text(words)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)
