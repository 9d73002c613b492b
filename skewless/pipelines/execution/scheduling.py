"""Orders a program's operations, and gathers those that are loops into as few kernel calls as it can."""

from collections.abc import Callable, Sequence, Set
from operator import itemgetter
from typing import Any, NamedTuple, cast

from skewless.pipelines.columns import Column
from skewless.pipelines.operators.framework import FusedLoops, Loop, LoopCall


class Operation(NamedTuple):
    """One call of an operator. It reads and writes registers."""

    function: Callable[..., Column]
    arguments: tuple[int, ...]
    result: int


class ProgramStep(NamedTuple):
    """`read` picks the arguments from the registers. With a list for `result`, `function` gives a list."""

    function: Callable[..., Any]
    read: Callable[[list[Column]], Sequence[Column]]
    result: int | list[int]
    last_uses: list[int]


_Call = tuple[Callable[..., Any], Sequence[int], int | list[int]]


def schedule(operations: Sequence[Operation], outputs: Set[int]) -> list[ProgramStep]:
    """Each operation must come after those that it reads."""
    levels = _levels(operations)
    crossing = {r for o in operations for r in o.arguments if levels.get(r) != levels[o.result]}
    calls: list[_Call] = []
    for level in sorted(set(levels.values())):
        group = [operation for operation in operations if levels[operation.result] == level]
        calls += [_gathered(group, outputs | crossing)] if level % 2 else group
    steps = [ProgramStep(function, _reader(arguments), result, []) for function, arguments, result in calls]
    last_reader = {r: step for step, (_, arguments, _) in zip(steps, calls, strict=True) for r in arguments}
    for register in last_reader.keys() & levels.keys() - outputs:
        last_reader[register].last_uses.append(register)
    return steps


def _levels(operations: Sequence[Operation]) -> dict[int, int]:
    """The earliest level for each result. Loops take the odd levels, and the rest the even."""
    levels: dict[int, int] = {}
    for function, arguments, result in operations:
        level = max(levels.get(register, 0) for register in arguments)
        levels[result] = level + (level % 2 != isinstance(function, Loop))
    return levels


def _gathered(operations: Sequence[Operation], wanted: Set[int]) -> _Call:
    made = [operation.result for operation in operations]
    inputs = sorted({register for operation in operations for register in operation.arguments} - set(made))
    own = {register: place for place, register in enumerate(inputs + made)}
    terms = [LoopCall(cast(Loop, o.function), [own[r] for r in o.arguments]) for o in operations]
    kept = [register for register in made if register in wanted]
    return FusedLoops(len(inputs), terms, [own[register] for register in kept]).run, inputs, kept


def _reader(registers: Sequence[int]) -> Callable[[list[Column]], Sequence[Column]]:
    """Given one place, `itemgetter` would return the column bare."""
    return itemgetter(*registers) if len(registers) > 1 else itemgetter(slice(registers[0], registers[0] + 1))
