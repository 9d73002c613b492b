"""Joins a job's rows to data that is partitioned otherwise, while the rows stay where they are.

1. Each partition sends only what the join needs, such as keys and times. Every row gets a ticket that says
   where it came from.
2. The partitions that hold the data compute an answer for each row.
3. The answers go back by their tickets, and are put in the order of the rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skewless.offline.engines.batches import slice_rows, take_rows
from skewless.offline.engines.interface import Emitted, Engine, TaskInput
from skewless.offline.engines.partitioned import Overflowed, Partitioned, new_tag, raise_if_overflowed
from skewless.offline.engines.routing import scatter
from skewless.pipelines.columns import is_sorted
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import OverBudget, budget

Query = TypeVar("Query")
Data = TypeVar("Data")
Answer = TypeVar("Answer")

_ROW_BITS = 40


class Ticketed(NamedTuple):
    """A batch whose rows each have a ticket: the number of their partition, and their place in it."""

    tickets: Ints
    rows: Any

    @staticmethod
    def of(partition: int, rows: object, count: int) -> "Ticketed":
        return Ticketed(np.arange(count) + (partition << _ROW_BITS), rows)


def send_answers(tag: str, tickets: Ints, answers: object) -> Emitted:
    return scatter(Ticketed(tickets, answers), tickets >> _ROW_BITS, tag)


def received_answers(inputs: TaskInput, tag: str, empty: Answer) -> Answer:
    """Returns the answers in the order of the partition's rows, or `empty` if it sent no rows."""
    if (found := inputs.rows(tag)) is None:
        return empty
    if is_sorted(found.tickets):
        return found.rows
    places = np.empty(len(found.tickets), np.int64)
    places[found.tickets & ((1 << _ROW_BITS) - 1)] = np.arange(len(places))
    return take_rows(found.rows, places)


def answer_in_chunks(
    queries: Ticketed,
    answer: Callable[[Any], Answer],
    emit: Callable[[Ints, Answer], Emitted],
    limit_bytes: int | None,
) -> Emitted:
    """Answers as many queries at a time as there is room for, and passes their tickets and answers to `emit`.

    That is usually all of them, but a few small queries can have very large answers. Queries are in the
    order of the partitions that sent them, so the answers of one chunk go to few partitions.
    """
    if limit_bytes is None:
        yield from emit(queries.tickets, answer(queries.rows))
        return
    done, total = 0, len(queries.tickets)
    count = total
    while done < total:
        tickets, rows = slice_rows(queries, done, min(done + count, total))
        try:
            with budget(limit_bytes) as spent:
                answers = answer(rows)
        except OverBudget as over:
            if len(tickets) == 1:
                yield Overflowed(over.needed_bytes)
                return
            count = max(int(len(tickets) * limit_bytes / over.needed_bytes / 2), 1)
            continue
        yield from emit(tickets, answers)
        del answers
        done += len(tickets)
        count *= 2 if spent.peak_bytes < limit_bytes / 3 else 1


def _task_limit(engine: Engine) -> int | None:
    """A job in memory has one budget for all of its work, and none for each task."""
    return None if engine.in_memory else engine.sizing.limit_bytes


def look_up(
    queries: Partitioned[Query],
    route: Callable[[Query], Ints],
    data: Partitioned[Data],
    answer: Callable[[Data, Query], Answer],
    empty: Answer,
) -> Partitioned[Answer]:
    """Returns an answer for each row of `queries`, from the partition of `data` that `route` gives for it."""
    engine, tag, limit_bytes = data.engine, new_tag(), _task_limit(data.engine)

    def send(number: int, rows: Query) -> Emitted:
        destinations = route(rows)
        return scatter(Ticketed.of(number, rows, len(destinations)), destinations, tag)

    def reply(number: int, met: tuple[Data, Ticketed | None]) -> Emitted:
        own, asked = met
        if asked is not None:
            yield from answer_in_chunks(
                asked, lambda rows: answer(own, rows), lambda *found: send_answers(tag, *found), limit_bytes
            )

    sent = Partitioned(engine, [queries.run(send, data.partitions)], lambda inputs: inputs.rows(tag))
    answers = data.combine(sent, lambda own, asked: (own, asked)).shuffle(reply, queries.partitions)
    raise_if_overflowed(answers, data.partitions)
    return Partitioned(engine, [answers], lambda inputs: received_answers(inputs, tag, empty))
