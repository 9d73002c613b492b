"""Passes the deadline of the request that a thread is serving down to the stores."""

import time
from contextvars import ContextVar

from skewless.errors import StoreUnavailable

DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)
"""In seconds of `time.monotonic`."""


def seconds_left(otherwise: float) -> float:
    """The time until the deadline, or `otherwise` if there is none. Raises once it has passed."""
    if (deadline := DEADLINE.get()) is None:
        return otherwise
    if (left := deadline - time.monotonic()) <= 0:
        raise StoreUnavailable("the store did not answer before the request's deadline")
    return left
