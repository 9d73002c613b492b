"""Opens a worker's plans in the background, and then keeps asking whether the store answers."""

import logging
import threading
import time
from collections.abc import Callable

from skewless.errors import StateError, StoreUnavailable
from skewless.online.service.api import Plans
from skewless.online.service.monitoring.logs import log

_INTERVAL_S = 0.25
_SILENCE_S = 5.0


class Readiness:
    """A store that is down is waited for. Any other failure to open calls `give_up`, and is the `failure`."""

    def __init__(self, plans: Plans, give_up: Callable[[], None]) -> None:
        self.failure: Exception | None = None
        self._plans = plans
        self._give_up = give_up
        self._verdict = "starting: opening the store and warming up"
        self._answered_s = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="skewless-readiness")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def verdict(self) -> str:
        """`ready`, or why not."""
        if self._verdict == "ready" and time.monotonic() - self._answered_s > _SILENCE_S:
            return f"the store has not answered for {_SILENCE_S:g} s"
        return self._verdict

    def _watch(self) -> None:
        try:
            while True:
                if (verdict := self._probe()) != self._verdict:
                    log(logging.INFO if verdict == "ready" else logging.WARNING, verdict)
                    self._verdict = verdict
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
