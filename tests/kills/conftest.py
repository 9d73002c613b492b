from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests.kills.stepping import warm_up
from tests.kills.workspace import Workspace


@pytest.fixture(scope="package")
def launcher():
    """Where the functions of `stepping` run. This process has threads, and so cannot fork."""
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=warm_up) as pool:
        yield pool


@pytest.fixture(scope="package")
def shared_workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("kills").resolve())


@pytest.fixture
def workspace(shared_workspace):
    shared_workspace.reset()
    return shared_workspace
