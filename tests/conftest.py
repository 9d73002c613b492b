"""In CI nothing may be skipped: a missing program or data set must not pass for a green run."""

import importlib.util
import os

import pytest

# `make test-flink` runs these, in an environment of their own.
collect_ignore = [] if importlib.util.find_spec("pyflink") else ["flink"]

pytest.register_assert_rewrite("tests.support.engines")


@pytest.fixture(scope="session", autouse=True)
def _index_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKEWLESS_INDEX", str(tmp_path_factory.mktemp("index")))
        yield


def _failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped when CI is set. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))
