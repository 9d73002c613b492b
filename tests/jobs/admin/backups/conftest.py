import shutil
from contextlib import chdir

import pytest

from tests.support.cli import run
from tests.support.redis_server import RedisServer
from tests.support.starter_state import serve_starter


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("original")):
        serve_starter()
    return folder


@pytest.fixture(autouse=True)
def served(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project"))


@pytest.fixture(scope="package")
def redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture(params=["rocksdb", "redis"])
def store(request, served):
    if request.param == "rocksdb":
        return None
    run("rebuild", "--state", "state", "--store", url := request.getfixturevalue("redis").url, "--move")
    return url
