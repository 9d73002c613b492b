import shutil

import pytest

from tests.compatibility.write_set import SETS


@pytest.fixture(params=sorted(path.name for path in SETS.iterdir()))
def stored(request, tmp_path, monkeypatch):
    """A copy of each release's stored set, as the working directory."""
    monkeypatch.chdir(shutil.copytree(SETS / request.param, tmp_path / "stored", copy_function=shutil.copy))
    # Its topics have fixed names and must start empty, which only the mock cluster ensures.
    for variable in ("SKEWLESS_TEST_BROKERS", "SKEWLESS_TEST_KAFKA"):
        monkeypatch.delenv(variable, raising=False)
