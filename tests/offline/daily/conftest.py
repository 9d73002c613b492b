import pytest

from skewless.offline.index import archive, cache, files, logs
from skewless.offline.io.readers import line_runs
from tests.offline.engines.conftest import in_parts, shop  # noqa: F401


@pytest.fixture
def small_parts(monkeypatch):
    """Cuts the tests' tiny files into parts, and trusts their stamps as soon as they are written."""
    monkeypatch.setattr(files, "PART_BYTES", 4000)
    monkeypatch.setattr(line_runs, "_RUN_BYTES", 1500)
    monkeypatch.setattr(logs, "RUN_BYTES", 1)
    monkeypatch.setattr(archive, "RUN_BYTES", 2000)
    monkeypatch.setattr(cache, "_FINE_TICK_NS", 0)
