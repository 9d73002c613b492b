import pytest

from skewless.offline.engines import selection
from tests.support.engines import shared_spark
from tests.support.shop import served_shop


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Shared, so not to be changed."""
    return served_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(params=["spill", pytest.param("spark", marks=pytest.mark.slow)])
def in_parts(request, monkeypatch):
    """The options that run a command in several partitions."""
    if request.param == "spark":
        shared_spark()
        return ["--engine", "spark"]
    monkeypatch.setattr(selection, "task_bytes_within", lambda memory_bytes: 150_000)
    return ["--engine", "spill"]
