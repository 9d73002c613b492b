"""Opens a worker's plans in the background, and then keeps asking whether the store answers."""

import logging
import threading
import time
from collections.abc import Callable

from skewless.errors import StateError, StoreUnavailable
from skewless.online.service.api import Plans
from skewless.online.service.monitoring.logs import log

_INTERVAL_S = 0.25
_MAX_SILENCE_S = 5.0


class Readiness:
    """Waits for a store that is down. On any other failure to open, it sets `failure` and calls `give_up`."""

    def __init__(self, plans: Plans, give_up: Callable[[], None]) -> None:
        self.failure: Exception | None = None
        self._plans = plans
        self._give_up = give_up
        self._status = "starting: opening the store and warming up"
        self._answered_s = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="skewless-readiness")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def status(self) -> str:
        """Returns `ready`, or the reason why the worker is not."""
        if self._status == "ready" and time.monotonic() - self._answered_s > _MAX_SILENCE_S:
            return f"the store has not answered for {_MAX_SILENCE_S:g} s"
        return self._status

    def _watch(self) -> None:
        try:
            while True:
                if (status := self._probe()) != self._status:
                    log(logging.INFO if status == "ready" else logging.WARNING, status)
                    self._status = status
                if self._stopping.wait(_INTERVAL_S):
                    return
        except Exception as error:
            self.failure = error
            self._give_up()

    def _probe(self) -> str:
        try:
            if not self._plans.opened:
                self._plans.open()
            self._plans.get().runtime.ping()
        except StateError as error:
            if not (self._plans.opened or isinstance(error, StoreUnavailable)):
                raise
            return str(error)
        self._answered_s = time.monotonic()
        return "ready"
