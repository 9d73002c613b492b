from contextlib import ExitStack

import pytest

from tests.support.driver import Driver
from tests.support.projects import write_project
from tests.support.redis_server import RedisServer
from tests.support.stores import STORES
from tests.support.timeline import Clock


@pytest.fixture
def definitions():
    time = {"column": "t", "unit": "ms"}
    price, seller = ({"type": type, "optional": True} for type in ("float64", "string"))
    return {
        "sources": {
            "clicks": {"kind": "events", "time": time, "id": "e", "columns": {"e": "int64", "item": "int64"}},
            "items": {"kind": "table", "columns": {"item": "int64", "price": price, "seller": seller}},
            "sellers": {"kind": "table", "columns": {"seller": "string", "stars": "int64"}},
        },
        "groups": {
            "response": {
                "source": "clicks",
                "key": ["item"],
                "features": {
                    "clicks": {"agg": "count", "windows": ["1h"]},
                    "recent": {"agg": "last_k", "of": "e", "k": 2, "windows": ["all"]},
                },
            },
            "profile": {
                "source": "items",
                "key": ["item"],
                "features": {"price": {"column": "price"}, "item_seller": {"column": "seller"}},
            },
            "seller": {
                "source": "sellers",
                "key": {"seller": "item_seller"},
                "features": {"stars": {"column": "stars"}},
            },
        },
        "features": {"band": "bucketize(price, [10, 50])", "on_ios": "device == 'ios'"},
        "scenes": {
            "feed": {
                "request": {"device": "string"},
                "candidate": {"item": "int64"},
                "features": ["price", "band", "on_ios", "clicks_1h", "recent_all", "item_seller", "stars"],
                "win": {"score": "float64"},
            }
        },
    }


@pytest.fixture
def plan(tmp_path, definitions):
    return write_project(tmp_path / "project", definitions)


@pytest.fixture
def clock():
    return Clock(1000)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def own_redis(tmp_path):
    server = RedisServer(tmp_path)
    yield server
    server.kill()


@pytest.fixture(params=STORES)
def store(request):
    """What to pass as `store=`. A test that takes this runs on each store."""
    return STORES[request.param](request)


@pytest.fixture
def start(plan, state, clock, store):
    """Opens one more runtime on the state, which acts as another process would."""
    with ExitStack() as opened:
        yield lambda plan=plan, **options: opened.enter_context(
            Driver(plan, state, clock, **{"store": store, **options})
        )
