"""Turns the failures of deltalake and pyiceberg, and their absence, into errors that hold no secret."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from skewless.errors import InputError, missing_extra

_LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}
_USER_AND_PASSWORD = re.compile(r"(?<=//)[^/\s]*:[^/\s]*@")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def require_library(format: str, table: object) -> None:
    """Raises InputError if the library for tables of this format is not installed."""
    if not find_spec(library := _LIBRARIES[format]):
        advice = missing_extra("lake", ImportError(name=library))
        raise InputError(f"cannot open the {format.title()} table {table}: {advice}")


@contextmanager
def failing_to(verb: str, table: str, secrets: Collection[str] = ()) -> Iterator[None]:
    """Turns a failure in the block into an InputError that names the table and none of the `secrets`.

    The libraries pass on the errors of every catalog and object store, which have no common base.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error) or type(error).__name__
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            cause = cause.replace(secret, "***")
        cause = " ".join(_COLOUR.sub("", _USER_AND_PASSWORD.sub("", cause)).split())
        raise InputError(f"cannot {verb} {table}: {cause}") from None
