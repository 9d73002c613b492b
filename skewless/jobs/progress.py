"""Shows progress on standard error. Bars are drawn only when that is a terminal."""

import logging
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_LINE_EVERY_S = 3


def with_progress(items: Sequence[T], description: str, unit: str) -> Iterable[T]:
    from tqdm import tqdm

    return tqdm(items, description, unit=f" {unit}", disable=None, leave=False, delay=0.5)


def show_compiling() -> None:
    """Says why a first run is slow, and then every few seconds that it is still compiling."""
    logger = logging.getLogger("skewless.kernels")
    logger.setLevel(logging.INFO)
    logger.handlers = [_CompilingLines()]


class _CompilingLines(logging.Handler):
    """Prints a line of progress. It gets a log record as each kernel starts to compile."""

    def __init__(self) -> None:
        super().__init__()
        self._done = 0
        self._shown_at = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        # A command with a log of its own, such as `serve`, shows the record there.
        if record.created - self._shown_at >= _LINE_EVERY_S and not logging.getLogger().handlers:
            first = "Compiling kernels for this machine. Later runs reuse them."
            with suppress(OSError):
                tqdm.write(f"Compiling kernels: {self._done} done." if self._done else first, sys.stderr)
            self._shown_at = record.created
        self._done += 1
