"""Checks and resolves the keys of a source that is in a database."""

import re

from skewless.feature_defs.parsing import ConfigEntry, Mistakes
from skewless.feature_defs.parsing.schema import FROM_ENVIRONMENT, SECRET_NAME, database_file
from skewless.feature_defs.plan import DatabaseRows

_FILE_KEYS = (
    "path",
    "catalog",
    "version",
    "as_of",
    "format",
    "encoding",
    "delimiter",
    "escape",
    "header",
    "names",
)


def is_in_database(entry: ConfigEntry) -> bool:
    return "database" in entry or "driver" in entry


def check_database(entry: ConfigEntry, mistakes: Mistakes) -> None:
    """Reports keys that do not go with a database, and secrets that are written out."""
    if ("table" in entry) == ("query" in entry):
        place = entry.place_of("database" if "database" in entry else "driver")
        mistakes.add(place, "a source in a database needs either `table` or `query`")
    for key in _FILE_KEYS:
        if key in entry:
            mistakes.add(entry.place_of(key), f"`{key}` does not apply to a source in a database")
    options = entry.part("driver").part("options")
    for name, value in options.values.items():
        if re.search(SECRET_NAME, name) and not re.fullmatch(f"{FROM_ENVIRONMENT}.*|true|false", value):
            mistakes.add(
                options.place_of(name),
                "a secret would be saved with the plan; put it in a variable, and write `env:NAME`",
            )


def locate_database(entry: ConfigEntry) -> tuple[str, DatabaseRows]:
    """Returns the source's path, and its rows.

    A database in a file has that file as its path. Any other has a path that names only the table, or every
    table for a query. Two addresses may lead to one server, so the leakage check must not tell them apart.
    """
    address, driver = entry.get("database"), entry.part("driver")
    name, options = driver.get("name"), tuple(driver.part("options").values.items())
    file = database_file(address, name) if address and not address.startswith(FROM_ENVIRONMENT) else None
    rows = DatabaseRows(None if file else address, entry.get("table"), entry.get("query"), name, options)
    table = rows.table.rpartition(".")[2].strip('"').lower() if rows.table else "*"
    return file or f"database://{table}", rows
