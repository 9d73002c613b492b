"""The keys of a source that is in a database. No message here repeats a value, since it may be a secret."""

import re
from urllib.parse import unquote

from skewless.errors import InputError
from skewless.feature_defs.parsing.schema.value_kinds import MapOf, Record, Value, ValueKind

FROM_ENVIRONMENT = "env:"
SECRET_NAME = r"(?i:password|passwd|pwd|passcode|secret|token|credentials|authorization|(private|api)_?key)"

_PASSWORD_BEFORE_HOST = re.compile(r"^([\w+.-]+://)?+[^/@]*:.*@")
_SECRET_SETTING = re.compile(rf"{SECRET_NAME}\w*\s*=")


def database_file(address: str, driver: str | None) -> str | None:
    """Returns the path, if the address is that of an SQLite or DuckDB file, as in `sqlite:///shop.db`."""
    path = re.sub(r"^(sqlite|duckdb):///", "", address)
    return path if driver in (None, "sqlite", "duckdb") and "://" not in path else None


def _address(text: str) -> str:
    if text.startswith(FROM_ENVIRONMENT):
        return _setting(text)
    if "${" in text or text.startswith("$"):
        raise InputError("to read the address from a variable, write `env:NAME`")
    if _PASSWORD_BEFORE_HOST.search(text) or _SECRET_SETTING.search(unquote(text)):
        raise InputError(
            "the address holds a password or token, which would be saved with the plan; "
            "put the whole address in an environment variable, and write `env:NAME`"
        )
    return text


def _setting(text: str) -> str:
    if text.startswith(FROM_ENVIRONMENT) and not text.removeprefix(FROM_ENVIRONMENT).isidentifier():
        raise InputError("`env:` must be followed by the name of a variable, and nothing else")
    return text


def _driver(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", text):
        raise InputError("expected the name of an ADBC driver, such as snowflake")
    return text.removeprefix("adbc_driver_").removeprefix("adbc-driver-")


def _query(text: str) -> str:
    """Drops a final semicolon, and the comments after it, since the query will be a subquery."""
    return re.sub(r";(\s|--[^\n']*+)*+\Z", "", text).strip()


_DRIVER = Record(
    "a driver",
    {
        "name": Value("a driver's name", _driver),
        "options": MapOf(Value("an option's name"), Value("an option's value", _setting)),
    },
    required=("name",),
    short="name",
)
DATABASE_KEYS: dict[str, ValueKind] = {
    "database": Value("a database's file or address", _address),
    "query": Value("a query", _query),
    "driver": _DRIVER,
}
