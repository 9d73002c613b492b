import pytest

from tests.support.training import project


@pytest.fixture(scope="session")
def plan(tmp_path_factory):
    return project(tmp_path_factory.mktemp("project"))
