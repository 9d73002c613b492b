"""The deadline of the request that a thread is serving, for the stores to heed."""

import time
from contextvars import ContextVar

from skewless.errors import StoreUnavailable

DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)
"""In seconds of `time.monotonic`."""


def seconds_left(otherwise: float) -> float:
    """Raises `StoreUnavailable` if there are none."""
    if (deadline := DEADLINE.get()) is None:
        return otherwise
    if (left := deadline - time.monotonic()) <= 0:
        raise StoreUnavailable("the store did not answer before the request's deadline")
    return left
