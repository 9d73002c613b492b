"""Answers a task's questions a chunk at a time, since a few small questions can have very large answers."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import pyarrow as pa

from skewless.offline.engines.interface import Emitted, Shuffle
from skewless.offline.engines.sizing import PartTooLarge
from skewless.pipelines.resources import OverBudget, budget

Answers = TypeVar("Answers")


class Overflowed(NamedTuple):
    """A task's note that it had no room for its work, which needs at least so much."""

    needed_bytes: float


def raise_if_overflowed(shuffle: Shuffle, parts: int) -> None:
    """`parts` are those that the tasks which made the shuffle ran on."""
    if overflowed := shuffle.notes(Overflowed):
        raise PartTooLarge(parts, max(overflowed).needed_bytes, is_exact=False)


def in_chunks(
    asks: pa.Table,
    answer: Callable[[pa.Table], Answers],
    emit: Callable[[pa.Table, Answers], Emitted],
    limit_bytes: int,
) -> Emitted:
    """What `emit` gives for as many questions at a time as `answer` has room for, which is usually all.

    Questions are in the order of the parts that asked, so the answers of a chunk go to few parts.
    """
    done, count = 0, len(asks)
    while done < len(asks):
        chunk = asks.slice(done, count)
        try:
            with budget(limit_bytes) as spent:
                answers = answer(chunk)
        except OverBudget as over:
            if len(chunk) == 1:
                yield Overflowed(over.needed_bytes)
                return
            count = max(int(len(chunk) * limit_bytes / over.needed_bytes / 2), 1)
            continue
        yield from emit(chunk, answers)
        del answers
        done += len(chunk)
        count *= 2 if spent.peak_bytes < limit_bytes / 3 else 1
