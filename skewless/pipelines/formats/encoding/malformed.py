"""Reports bytes that pass their checksum but cannot be decoded, as a faulty or foreign writer may leave."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from skewless.errors import StateError

_DECODING_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    StopIteration,
    RecursionError,
    struct.error,
)


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turns any decoding error within the block into a `StateError` that names `what` was being read."""
    try:
        yield
    except _DECODING_ERRORS as error:
        raise StateError(f"{what} is malformed: {str(error) or 'it ends too soon'}") from error


def require(condition: object, message: str) -> None:
    """Raises `ValueError` unless the condition holds. Use it for what no later step would check."""
    if not condition:
        raise ValueError(message)
