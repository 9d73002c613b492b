"""Decides how many partitions a shuffle gets, so that each fits in a task's memory.

1. A job estimates a shuffle's work from the plan's types and measured input rows, and asks `partitions_for`.
2. Partitions are measured as it runs. One too large raises `PartitionTooLarge` before it is read or built.
3. `run` then starts the job again, with more partitions for that shuffle alone. The results are the same.
4. If more partitions do not help, the rows cannot be split, and the job is refused.
"""

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

from skewless.errors import SkewlessError
from skewless.pipelines.columns import DataType

Outcome = TypeVar("Outcome")

_MIB = 1 << 20
_PROCESS_BYTES = 300 * _MIB
"""Python, Arrow and the kernels, which take a third of this only while they are compiled."""
_USABLE_SHARE = 0.75
"""The rest is for what the allocators keep after it is freed."""
_COPIES_IN_A_TASK = 4
LEAST_MEMORY_BYTES = 400_000_000
_LEAST_LIMIT_BYTES = 48 * _MIB
_MOST_PARTITIONS = 20_000
_MOST_RESIZES = 4
_GROWTH, _BOLD_GROWTH = 1.5, 4
"""The margin by which partitions grow beyond what was measured. The bold one is for a lower bound."""
_UNSPLIT = (
    "some of its rows have to be held together, such as those of one request, or of one key at one time"
)


NO_LIMIT = 1 << 62
WORK_PER_BYTE_READ = 2
"""What each byte that a task reads from a shuffle counts for against the task's limit."""

_MOST_BATCH_ROWS = 1 << 21
_TYPICAL_ELEMENTS, _TYPICAL_TEXT_BYTES = 10, 16
_COPIES_OF_A_ROW, _INDEX_BYTES = 4, 64


def work_bytes(types: Iterable[DataType]) -> int:
    """Estimates the memory that a task needs for each row of these columns, with its copies and indexes."""
    return work_for_width(sum(map(_width, types)))


def work_for_width(row_bytes: float) -> int:
    """As `work_bytes`, for rows whose size was measured."""
    return _INDEX_BYTES + int(_COPIES_OF_A_ROW * row_bytes)


def _width(type: DataType) -> int:
    elements = _TYPICAL_ELEMENTS * sum(map(_width, type.children))
    return 9 + (_TYPICAL_TEXT_BYTES if type.is_text else elements)


def rows_per_batch(task_bytes: int, row_bytes: int) -> int:
    return min(max(task_bytes // row_bytes, 1), _MOST_BATCH_ROWS)


def usable_bytes(memory_bytes: int) -> int:
    """Returns what a job's data may take of a process's memory."""
    return int((memory_bytes - _PROCESS_BYTES) * _USABLE_SHARE)


def task_limit_bytes(memory_bytes: int) -> int:
    """Returns the most that a task may reserve. It makes further copies to sort, encode and write."""
    return usable_bytes(memory_bytes) // _COPIES_IN_A_TASK


class PartitionCount(int):
    """A number of partitions that remembers the estimate it came from, so that this can be corrected."""

    estimate: int


class PartitionTooLarge(Exception):
    """One of a shuffle's `partitions` needs `needed_bytes`. Unless `is_exact`, that is a lower bound."""

    def __init__(self, partitions: int, needed_bytes: float, *, is_exact: bool) -> None:
        super().__init__(f"one of {partitions} partitions needs {needed_bytes:,.0f} bytes")
        self.partitions, self.needed_bytes, self.is_exact = partitions, needed_bytes, is_exact


@dataclass
class _Correction:
    """`needed_bytes` is what the partition needed before the latest of so many `resizes`."""

    factor: float = 1
    needed_bytes: float = float("inf")
    resizes: int = 0


class Sizing:
    """Partitions are sized for `task_bytes` of work, and may need up to `limit_bytes`."""

    def __init__(self, task_bytes: int, limit_bytes: int = 0, least_partitions: int = 1) -> None:
        self.task_bytes, self.least_partitions = task_bytes, least_partitions
        self.limit_bytes = max(limit_bytes, task_bytes, _LEAST_LIMIT_BYTES)
        self._estimates = 0
        self._corrections: dict[int, _Correction] | None = None

    def partitions_for(self, work_bytes: float) -> int:
        """Returns a multiple of `least_partitions`, so that every wave of tasks is full."""
        waves = max(ceil(work_bytes / (self.task_bytes * self.least_partitions)), 1)
        if correction := (self._corrections or {}).get(self._estimates):
            waves = ceil(waves * correction.factor)
        partitions = PartitionCount(min(waves * self.least_partitions, _MOST_PARTITIONS))
        partitions.estimate, self._estimates = self._estimates, self._estimates + 1
        return partitions

    @property
    def is_running(self) -> bool:
        return self._corrections is not None

    def check(self, partitions: int, needed_bytes: float) -> None:
        """Raises `PartitionTooLarge` if a partition is over the limit, and `run` is there to resize it."""
        if needed_bytes > self.limit_bytes and self.is_running:
            raise PartitionTooLarge(partitions, needed_bytes, is_exact=True)

    def run(self, job: Callable[[], Outcome]) -> Outcome:
        """Calls `job` until its partitions fit.

        It must ask for its partitions in the same order each time.
        """
        if self.is_running:
            return job()
        corrections: dict[int, _Correction] = {}
        self._corrections = corrections
        try:
            while True:
                self._estimates = 0
                try:
                    return job()
                except PartitionTooLarge as partition:
                    self._correct(partition, corrections)
                gc.collect()  # Frees the attempt's shuffles.
        finally:
            self._corrections = None

    def _correct(self, partition: PartitionTooLarge, corrections: dict[int, _Correction]) -> None:
        refusal = _refusal(partition.needed_bytes * _COPIES_IN_A_TASK, _UNSPLIT)
        if not isinstance(partition.partitions, PartitionCount) or partition.partitions >= _MOST_PARTITIONS:
            raise refusal from None
        correction = corrections.setdefault(partition.partitions.estimate, _Correction())
        # Work stops as soon as it passes the limit, so a figure just above that says nothing of progress.
        is_telling = partition.is_exact or partition.needed_bytes > 2 * self.limit_bytes
        is_no_smaller = is_telling and partition.needed_bytes > 0.9 * correction.needed_bytes
        if (is_no_smaller and correction.factor >= _BOLD_GROWTH) or correction.resizes == _MOST_RESIZES:
            raise refusal from None
        growth = _GROWTH if partition.is_exact and not is_no_smaller else _BOLD_GROWTH
        correction.factor *= growth * partition.needed_bytes / self.limit_bytes
        correction.needed_bytes = partition.needed_bytes if is_telling else float("inf")
        correction.resizes += 1


def require_room(work_bytes: float, limit_bytes: int, why: str) -> None:
    """Raises if work that cannot be split does not fit in all of the memory of a task with this limit."""
    if work_bytes > limit_bytes * _COPIES_IN_A_TASK:
        raise _refusal(work_bytes, why)


def _refusal(work_bytes: float, why: str) -> SkewlessError:
    needed_mib = ceil((work_bytes / _USABLE_SHARE + _PROCESS_BYTES) / _MIB)
    return SkewlessError(f"this job needs a --memory of at least {needed_mib}MiB: {why}")
