"""Builds the site as `make docs` does, and opens it from the disk in Chromium."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import skewless
from tests.docs.pages import ROOT
from tests.support.browser import chromium

pytestmark = pytest.mark.slow

FIRST_RESULTS = {
    "last-touch attribution": "guides/samples.html#last-touch-attribution",
    "snapshot": "guides/snapshots.html#half-written-snapshots",
    "point-in-time join": "getting-started/concepts.html#point-in-time-joins",
    "training-serving skew": "getting-started/concepts.html#training-serving-skew",
    "label leakage": "guides/data.html#label-leakage",
    "delayed feedback": "guides/samples.html#delayed-feedback",
    "pin": "glossary.html#pin",
}


def build(repository: Path, out: Path) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", out]
    return subprocess.run(command, cwd=repository, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory) -> Path:
    built = build(ROOT, out := tmp_path_factory.mktemp("site"))
    assert built.returncode == 0, built.stderr
    return out


@pytest.fixture
def page():
    """A browser tab. Its test fails if it asks the network for anything, or if a script fails."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with chromium() as browser:
        tab = browser.new_page()
        tab.route(lambda url: not url.startswith("file:"), refuse)
        tab.on("pageerror", faults.append)
        yield tab
    assert faults == []


def test_a_search_for_a_term_of_the_field_leads_to_its_section(site, page):
    found = {}
    for words in FIRST_RESULTS:
        page.goto((site / "index.html").as_uri())
        page.get_by_role("textbox", name="Search").click()
        page.keyboard.insert_text(words)
        page.keyboard.press("End")  # The search starts when a key is released.
        # A result starts with its page's title, and then lists that page's best section.
        section = page.locator(".md-search-result__item").first.locator("a[href*='#']").first
        address = section.get_attribute("href", timeout=120_000)
        file = address.removeprefix(f"{site.as_uri()}/").partition("#")[0]
        found[words] = f"{file}#{address.partition('#')[2]}"

    assert found == FIRST_RESULTS


def test_the_python_page_has_the_docstring_of_every_public_name(site, page):
    page.goto((site / "reference/python.html").as_uri())

    for name in skewless.__all__:
        first_word = re.search(r"\w+", getattr(skewless, name).__doc__)[0]
        expect(page.locator(f"[id='skewless.{name}'] ~ .doc-contents")).to_contain_text(first_word)
    expect(page.locator("[id='skewless.Online'] ~ .doc-contents > .highlight").last).to_contain_text(">>> ")
    expect(page.locator("blockquote")).to_have_count(0)


def test_every_picture_shows(site, page):
    pages = [file for file in site.rglob("*.html") if "<img " in file.read_text("utf-8")]

    assert pages
    for file in pages:
        page.goto(file.as_uri())
        assert page.evaluate("[...document.images].filter(i => !i.naturalWidth).map(i => i.src)") == []


def test_a_broken_link_fails_the_build(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copytree(ROOT / "docs/site", tmp_path / "docs/site")
    settings = (ROOT / "mkdocs.yml").read_text("utf-8").partition("\nnav:")[0]
    (tmp_path / "mkdocs.yml").write_text(settings, "utf-8")
    (tmp_path / "docs/README.md").write_text("[a](no-page.md) [b](README.md#no-anchor) [c](../no-file)")

    built = build(tmp_path, tmp_path / "out")

    assert built.returncode == 1
    assert "Aborted with 3 warnings" in built.stdout + built.stderr
