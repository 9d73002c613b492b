"""Waiting for what another thread or process does, however busy the machine is."""

import time


def eventually(condition, *, despite=(), timeout_s=120):
    """The first true value of `condition()`. Until then it may raise the errors in `despite`."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if value := condition():
                return value
        except despite:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() <= deadline, f"{condition} did not come true"
        time.sleep(0.005)
