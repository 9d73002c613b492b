"""Headless Chromium, which asks the network for nothing."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)
