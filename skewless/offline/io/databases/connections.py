"""Picks the driver for a database, and keeps one connection to each for the length of a job."""

import functools
import os
import re
from dataclasses import replace

from skewless.errors import InputError
from skewless.feature_defs.parsing.schema import FROM_ENVIRONMENT, database_file
from skewless.feature_defs.plan import DatabaseRows
from skewless.offline.io.databases.adbc import AdbcDatabase
from skewless.offline.io.databases.credentials import Credentials
from skewless.offline.io.databases.duckdb import Duckdb
from skewless.offline.io.databases.interface import Database
from skewless.offline.io.databases.postgresql import Postgresql
from skewless.offline.io.databases.sqlite import Sqlite


class Connections:
    """A job's connections. Sources in one database share a transaction, which ends with this object."""

    def __init__(self) -> None:
        self._opened: dict[DatabaseRows, Database] = {}

    def to(self, path: str, rows: DatabaseRows) -> Database:
        """Returns the database that holds the rows. `path` is the path of their location."""
        address = rows.address or (None if "://" in path else path)
        key = replace(rows, address=address, table=None, query=None)
        if key not in self._opened:
            self._opened[key] = _connect(key)
        return self._opened[key]


def _connect(settings: DatabaseRows) -> Database:
    credentials, written = Credentials(), settings.address or ""
    address = credentials.resolved(written)
    options = {name: credentials.resolved(value) for name, value in settings.options}
    if file := database_file(address, settings.driver):
        if os.path.isfile(file):
            kind = settings.driver or _kind_of_file(file)
            return Duckdb(file, options, credentials) if kind == "duckdb" else Sqlite(file)
        if written.startswith(FROM_ENVIRONMENT):
            raise InputError(
                "the variable holds no URI, and no file's path; for another address, name a `driver`"
            )
        raise InputError("there is no such file")
    address = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", address)  # SQLAlchemy adds `+psycopg`.
    scheme = re.match(r"(\w+)://", address)
    driver = settings.driver or (scheme and scheme[1])
    if not driver or driver in ("sqlite", "duckdb"):
        raise InputError("expected a file's path, or a URI that starts with its driver's name")
    options |= {"uri": address} if address else {}
    if driver in ("postgresql", "postgres"):
        return Postgresql("postgresql", options, credentials)
    return AdbcDatabase(driver, options, credentials)


def _kind_of_file(file: str) -> str:
    """Both kinds of file are often called `*.db`, and then only their first bytes tell them apart."""
    if named := re.search(r"\.(sqlite|duckdb)3?$", file):
        return named[1]
    try:
        start = os.pread(_descriptor(file, os.stat(file).st_ino), 16, 0)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    if start[8:12] != b"DUCK" and not b"SQLite format 3\0".startswith(start):
        raise InputError("the file is not an SQLite or DuckDB database")
    return "duckdb" if start[8:12] == b"DUCK" else "sqlite"


@functools.cache
def _descriptor(file: str, inode: int) -> int:
    """Opens a file for good. Closing it would release the locks of every connection in this process."""
    return os.open(file, os.O_RDONLY)
