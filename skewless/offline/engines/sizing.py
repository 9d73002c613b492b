"""How many parts a shuffle gets, so that each fits in a task's memory.

1. A job estimates a shuffle's work from the plan's types and from measured input rows, and asks `parts_for`.
2. As it runs, the parts are measured. One that is too large raises `PartTooLarge` before it is read or built.
3. `run` then starts the job again, with more parts for that shuffle alone. The results are the same.
4. If more parts do not help, the rows cannot be split, and the job is refused.
"""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

from skewless.errors import SkewlessError

Outcome = TypeVar("Outcome")

_MIB = 1 << 20
_PROCESS_BYTES = 300 * _MIB
"""Python, Arrow and the kernels, which take a third of this only while they are compiled."""
_USABLE_SHARE = 0.75
"""The rest is for what the allocators keep after it is freed."""
_COPIES_IN_A_TASK = 4
LEAST_MEMORY_BYTES = 400_000_000
_LEAST_LIMIT_BYTES = 48 * _MIB
_MOST_PARTS = 20_000
_MOST_RESIZES = 4
_GROWTH, _BOLD_GROWTH = 1.5, 4
"""The margin by which parts grow beyond what was measured: the bold one where that is only a lower bound."""
_UNSPLIT = (
    "some of its rows have to be held together, such as those of one request, or of one key at one time"
)


def usable_bytes(memory_bytes: int) -> int:
    """What a job's data may take of a process's memory."""
    return int((memory_bytes - _PROCESS_BYTES) * _USABLE_SHARE)


def task_limit_bytes(memory_bytes: int) -> int:
    """The most that a task may reserve. It makes more copies than it reserves, to sort, encode and write."""
    return usable_bytes(memory_bytes) // _COPIES_IN_A_TASK


class PartCount(int):
    """A number of parts that remembers which of a job's estimates it came from, to have that corrected."""

    estimate: int


class PartTooLarge(Exception):
    """One of a shuffle's `parts` needs `needed_bytes` of a task's limit, or more unless that `is_exact`."""

    def __init__(self, parts: int, needed_bytes: float, *, is_exact: bool) -> None:
        super().__init__(f"one of {parts} parts needs {needed_bytes:,.0f} bytes")
        self.parts, self.needed_bytes, self.is_exact = parts, needed_bytes, is_exact


@dataclass
class _Correction:
    """`needed_bytes` is what the part needed before the latest of so many `resizes`."""

    factor: float = 1
    needed_bytes: float = float("inf")
    resizes: int = 0


class Sizing:
    """Parts are sized for `task_bytes` of work, and may need up to `limit_bytes`."""

    def __init__(self, task_bytes: int, limit_bytes: int = 0, least_parts: int = 1) -> None:
        self.task_bytes, self.least_parts = task_bytes, least_parts
        self.limit_bytes = max(limit_bytes, task_bytes, _LEAST_LIMIT_BYTES)
        self._estimates = 0
        self._corrections: dict[int, _Correction] | None = None

    def parts_for(self, work_bytes: float) -> int:
        """A multiple of `least_parts`, so that the last wave of tasks is as full as the first."""
        waves = max(ceil(work_bytes / (self.task_bytes * self.least_parts)), 1)
        if correction := (self._corrections or {}).get(self._estimates):
            waves = ceil(waves * correction.factor)
        parts = PartCount(min(waves * self.least_parts, _MOST_PARTS))
        parts.estimate, self._estimates = self._estimates, self._estimates + 1
        return parts

    def check(self, parts: int, needed_bytes: float) -> None:
        """Raises `PartTooLarge` if a part of a shuffle is over the limit, and `run` is there to resize it."""
        if needed_bytes > self.limit_bytes and self._corrections is not None:
            raise PartTooLarge(parts, needed_bytes, is_exact=True)

    def run(self, job: Callable[[], Outcome]) -> Outcome:
        """Calls `job` until its parts fit. It must ask for its parts in the same order each time."""
        corrections: dict[int, _Correction] = {}
        self._corrections = corrections
        try:
            while True:
                self._estimates = 0
                try:
                    return job()
                except PartTooLarge as part:
                    self._correct(part, corrections)
                gc.collect()  # Frees the attempt's shuffles.
        finally:
            self._corrections = None

    def _correct(self, part: PartTooLarge, corrections: dict[int, _Correction]) -> None:
        refusal = _refusal(part.needed_bytes * _COPIES_IN_A_TASK, _UNSPLIT)
        if not isinstance(part.parts, PartCount) or part.parts >= _MOST_PARTS:
            raise refusal from None
        correction = corrections.setdefault(part.parts.estimate, _Correction())
        # Work stops as soon as it passes the limit, so a figure just above that says nothing of progress.
        is_telling = part.is_exact or part.needed_bytes > 2 * self.limit_bytes
        is_no_smaller = is_telling and part.needed_bytes > 0.9 * correction.needed_bytes
        if (is_no_smaller and correction.factor >= _BOLD_GROWTH) or correction.resizes == _MOST_RESIZES:
            raise refusal from None
        growth = _GROWTH if part.is_exact and not is_no_smaller else _BOLD_GROWTH
        correction.factor *= growth * part.needed_bytes / self.limit_bytes
        correction.needed_bytes = part.needed_bytes if is_telling else float("inf")
        correction.resizes += 1


def refuse_unless_held(work_bytes: float, limit_bytes: int, why: str) -> None:
    """For work that cannot be split, and which may have all of the memory of a task with this limit."""
    if work_bytes > limit_bytes * _COPIES_IN_A_TASK:
        raise _refusal(work_bytes, why)


def _refusal(work_bytes: float, why: str) -> SkewlessError:
    needed_mib = ceil((work_bytes / _USABLE_SHARE + _PROCESS_BYTES) / _MIB)
    return SkewlessError(f"this job needs a --memory of at least {needed_mib}MiB: {why}")
