"""Finds an Iceberg table in a catalog. Its address and credentials come from pyiceberg's own settings."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pyarrow import fs
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import Table
from pyiceberg.utils.config import Config

from skewless.errors import InputError, suggest
from skewless.files import Place
from skewless.offline.io.lake.libraries import failing_to
from skewless.offline.io.lake.snapshots import place_at

_STORAGE_SETTINGS = ("s3.", "gcs.", "adls.", "hdfs.", "oss.", "client.")
_SECRET_SETTING = re.compile(r"secret|token|credential|password|key|header")
_SECRETS_IN_URI = re.compile(r"//[^/:]*:(.*)@|(?:password|pwd|token|secret)=([^&;]*)", re.IGNORECASE)


@contextmanager
def catalog_of(table: Place, verb: str) -> Iterator[tuple[Catalog, str]]:
    """Gives the catalog and the name in `iceberg://CATALOG/NAME`, to use while `failing_in_catalog`."""
    with failing_in_catalog(table, verb):
        yield load_catalog(_catalog_name(table), **_settings(table)), table.path.removeprefix("/")


def failing_in_catalog(table: Place, verb: str) -> AbstractContextManager[None]:
    """Turns a failure in the block into an InputError that has none of the catalog's secrets."""
    return failing_to(f"{verb} the Iceberg table", str(table), list(_secrets(_settings(table))))


def _catalog_name(table: Place) -> str:
    name = table.root.removeprefix("iceberg://")
    if table.settings or not re.fullmatch(r"[\w.-]+", name) or "." not in table.path:
        raise InputError(f"{table} does not name a table; write iceberg://CATALOG/NAMESPACE.TABLE")
    return name


def _settings(table: Place) -> Mapping[str, Any]:
    name, config = _catalog_name(table), Config()
    # In the name of an environment variable, `_` stands for `-`.
    if settings := config.get_catalog_config(name) or config.get_catalog_config(name.replace("_", "-")):
        return settings
    known = config.get_known_catalogs()
    raise InputError(
        f"catalog {name!r} is not set up{suggest(name, known) if known else ''}; add it to .pyiceberg.yaml, "
        f"or set PYICEBERG_CATALOG__{name.upper().replace('-', '_')}__URI"
    )


def catalog_place(table: Table, location: str) -> Place:
    """Returns the place of one of a table's files, with the credentials that its catalog has for them."""
    settings = {k: v for k, v in table.io.properties.items() if k.startswith(_STORAGE_SETTINGS)}
    store = re.match(r"(?!file:)\w+://[^/]*", location)
    if not settings or not store:
        return place_at(location, Place(""))
    return _CatalogPlace(location[store.end() :], store[0], storage=tuple(sorted(settings.items())))


@dataclass(frozen=True)
class _CatalogPlace(Place):
    """A place in an object store that is reached with a catalog's settings, and not the environment's."""

    storage: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def resolved(self) -> tuple[fs.FileSystem, str]:
        io = _file_io(os.getpid(), self.storage)
        scheme, host, base = io.parse_location(self.root)
        with self.failing_to("open"):
            return io.fs_by_scheme(scheme, host), base + self.path


@functools.cache
def _file_io(process: int, storage: tuple[tuple[str, str], ...]) -> PyArrowFileIO:
    """Makes one client for each process, as a forked child must not use its parent's connections."""
    return PyArrowFileIO(dict(storage))


def _secrets(settings: Mapping[str, Any], path: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets(value, f"{path}{key}.")
        elif _SECRET_SETTING.search(f"{path}{key}".lower()):
            yield from (str(value), re.split(r"[: ]", str(value), maxsplit=1)[-1])
        else:
            found = [secret for match in _SECRETS_IN_URI.findall(str(value)) for secret in match]
            yield from (*found, *map(unquote, found))
