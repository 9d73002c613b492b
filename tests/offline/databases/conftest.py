import itertools
import sqlite3
from contextlib import closing

import pytest

from tests.support.postgres_server import postgres_server

_NUMBERS = itertools.count()


class Store:
    """An empty database, and the keys with which a source names it."""

    def __init__(self, kind, keys, connect):
        self.kind, self.keys, self._connect = kind, keys, connect

    def run(self, *statements):
        with closing(self._connect()) as connection, closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)


@pytest.fixture(scope="session")
def server():
    with postgres_server() as uri:
        yield uri


@pytest.fixture
def postgresql(server, monkeypatch):
    dbapi = pytest.importorskip("adbc_driver_postgresql.dbapi")
    name = f"shop{next(_NUMBERS)}"
    Store("", {}, lambda: dbapi.connect(server, autocommit=True)).run(f"CREATE DATABASE {name}")
    monkeypatch.setenv("SHOP_DB", uri := f"{server}/{name}")
    return Store("postgresql", {"database": "env:SHOP_DB"}, lambda: dbapi.connect(uri, autocommit=True))


@pytest.fixture
def other(postgresql, tmp_path, monkeypatch):
    """PostgreSQL's driver under another name, so that it is read as any unknown database is."""
    import adbc_driver_postgresql

    (tmp_path / "warehouse.toml").write_text(
        f"[Driver]\nshared = '{adbc_driver_postgresql._driver_path()}'\n"
    )
    monkeypatch.setenv("ADBC_DRIVER_PATH", str(tmp_path))
    postgresql.kind = "warehouse"
    postgresql.keys = {"driver": {"name": "warehouse", "options": {"uri": "env:SHOP_DB"}}}
    return postgresql


@pytest.fixture
def sqlite(tmp_path):
    store = Store(
        "sqlite", {"database": "shop.db"}, lambda: sqlite3.connect(tmp_path / "shop.db", 0.1, 0, None)
    )
    store.run("PRAGMA journal_mode = WAL")
    return store


@pytest.fixture
def duckdb(tmp_path):
    library = pytest.importorskip("duckdb")
    return Store("duckdb", {"database": "shop.db"}, lambda: library.connect(tmp_path / "shop.db"))


@pytest.fixture(params=["postgresql", "sqlite", "duckdb", "other"])
def store(request):
    return request.getfixturevalue(request.param)
