"""Runs ordinary single-process code on each part of a job, although it needs rows that lie elsewhere.

The code puts its questions to a `Desk`. The first that has no answer yet ends the task, and goes to where the
rows are. The next round runs the code from its start, with one more answer at hand. So it must ask the same
each time, and what it does before its last question should be cheap.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from skewless.offline.engines.exchange import Overflowed, raise_if_overflowed
from skewless.offline.engines.interface import Emitted, Engine, Part, Piece, Shuffle
from skewless.offline.engines.routing import carried, carrier, ints_of, scatter
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import OverBudget, budget

Note = TypeVar("Note")

_ROW_BITS = 40


class Ask(NamedTuple):
    """`topic` is a name that no other ask of the same call has. `note` tells the driver what is wanted.

    With no `columns`, only the note is sent.
    """

    topic: str
    note: object
    columns: Mapping[str, Column] | None = None


class Round(NamedTuple):
    """`asks` holds what the parts asked in this round, by topic, each row with a `ticket`."""

    number: int
    asks: Shuffle

    def replier(self) -> Callable[[str, Ints, Mapping[str, Column]], Emitted]:
        """What a task calls with a topic, tickets and their answers, to send those home."""
        number = self.number

        def reply(topic: str, tickets: Ints, columns: Mapping[str, Column]) -> Emitted:
            return scatter(carrier(columns, ticket=tickets), tickets >> _ROW_BITS, _answer_tag(number, topic))

        return reply


class _Unanswered(Exception):
    def __init__(self, asks: Sequence[Ask]) -> None:
        self.asks = asks


class _Finished(NamedTuple):
    part: int


class Desk:
    def __init__(self, part: Part, round: int) -> None:
        self.part, self._round, self._calls = part, round, 0

    def ask(self, asks: Sequence[Ask]) -> list[dict[str, Column] | None]:
        """The answers' columns, in the order of the rows asked about. None where there were no rows."""
        if self._calls == self._round:
            raise _Unanswered(asks)
        tables = (self.part.table(_answer_tag(self._calls, ask.topic)) for ask in asks)
        answers = [None if table is None else _in_order(table) for table in tables]
        self._calls += 1
        return answers


class Finished(NamedTuple):
    """What the parts emitted, in as many parts, and the shuffles that held their answers."""

    results: list[Shuffle]
    answers: list[Shuffle]

    def notes(self, kind: type[Note]) -> list[Note]:
        return [note for shuffle in (*self.answers, *self.results) for note in shuffle.notes(kind)]


def run_in_rounds(
    engine: Engine,
    homes: Sequence[Shuffle],
    work: Callable[[Desk], Sequence[object]],
    serve: Callable[[Round], list[Shuffle]],
) -> Finished:
    """`work` returns what its part emits. `serve` gives the shuffles that answer a round."""
    parts, finished = homes[0].parts, Finished([], [])
    waiting, limit_bytes = frozenset(range(parts)), engine.sizing.limit_bytes
    for number in itertools.count():
        shuffle = engine.step([*homes, *finished.answers], _task(work, number, waiting, limit_bytes), parts)
        raise_if_overflowed(shuffle, parts)
        if done := {note.part for note in shuffle.notes(_Finished)}:
            finished.results.append(shuffle)
        if not (waiting := waiting - done):
            break
        finished.answers.extend(serve(Round(number, shuffle)))
    return finished


def _task(
    work: Callable[[Desk], Sequence[object]], round: int, waiting: frozenset[int], limit_bytes: int
) -> Callable[[Part], Emitted]:
    def task(part: Part) -> list[Any]:
        if part.number not in waiting:
            return []
        try:
            with budget(limit_bytes):
                return [*work(Desk(part, round)), _Finished(part.number)]
        except OverBudget as over:
            return [Overflowed(over.needed_bytes)]
        except _Unanswered as unanswered:
            asks = unanswered.asks
        tables = {ask.topic: _ticketed(ask.columns, part.number) for ask in asks if ask.columns}
        pieces = (Piece(part.number, topic, table) for topic, table in tables.items() if len(table))
        return [*(ask.note for ask in asks), *pieces]

    return task


def _ticketed(columns: Mapping[str, Column], part: int) -> pa.Table:
    length = len(next(iter(columns.values())))
    return carrier(columns, ticket=np.arange(length) + (part << _ROW_BITS))


def _answer_tag(round: int, topic: str) -> str:
    return f"answer/{round}/{topic}"


def _in_order(table: pa.Table) -> dict[str, Column]:
    places = np.empty(len(table), np.int64)
    places[ints_of(table, "ticket") & ((1 << _ROW_BITS) - 1)] = np.arange(len(table))
    return {name: column.take(places) for name, column in carried(table).items()}
