"""Bytes that pass their checksum and still make no sense, as a faulty or foreign writer could leave them."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from skewless.errors import StateError

_SIGNS = (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError, struct.error)


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Whatever goes wrong within is the fault of the bytes, and becomes a `StateError`."""
    try:
        yield
    except _SIGNS as error:
        raise StateError(f"{what} is malformed: {str(error) or 'it ends too soon'}") from error


def require(is_so: object, otherwise: str) -> None:
    """For what kernels take on trust, and what no later step would stumble over."""
    if not is_so:
        raise ValueError(otherwise)
