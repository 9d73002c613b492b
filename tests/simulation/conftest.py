import pytest

from tests.simulation.runs import Simulator
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="session")
def simulated_redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def simulator(simulated_redis):
    return Simulator(simulated_redis)
