"""Orders a program's operations, and fuses those that are loops into as few kernel calls as possible."""

from collections.abc import Callable, Sequence, Set
from operator import itemgetter
from typing import Any, NamedTuple, cast

from skewless.pipelines.columns import Column
from skewless.pipelines.operators.framework import FusedLoops, Loop, LoopCall


class Operation(NamedTuple):
    """One call of an operator, with the registers that it reads and the one that it writes."""

    function: Callable[..., Column]
    arguments: tuple[int, ...]
    result: int


class ProgramStep(NamedTuple):
    """One call that a program makes: a single operation, or many fused ones.

    `read` picks the arguments out of the registers. If `result` is a list, `function` returns a list of
    columns. The registers in `last_uses` can be freed afterwards.
    """

    function: Callable[..., Any]
    read: Callable[[list[Column]], Sequence[Column]]
    result: int | list[int]
    last_uses: list[int]


_Call = tuple[Callable[..., Any], Sequence[int], int | list[int]]


def schedule(operations: Sequence[Operation], outputs: Set[int]) -> list[ProgramStep]:
    """Returns the steps that run the operations, which must be given in dependency order."""
    levels = _levels(operations)
    crossing = {r for o in operations for r in o.arguments if levels.get(r) != levels[o.result]}
    calls: list[_Call] = []
    for level in sorted(set(levels.values())):
        group = [operation for operation in operations if levels[operation.result] == level]
        calls += [_fused(group, outputs | crossing)] if level % 2 else group
    steps = [ProgramStep(function, _reader(arguments), result, []) for function, arguments, result in calls]
    last_reader = {r: step for step, (_, arguments, _) in zip(steps, calls, strict=True) for r in arguments}
    for register in last_reader.keys() & levels.keys() - outputs:
        last_reader[register].last_uses.append(register)
    return steps


def _levels(operations: Sequence[Operation]) -> dict[int, int]:
    """Returns the earliest level at which each result can be computed. Loops get the odd levels."""
    levels: dict[int, int] = {}
    for function, arguments, result in operations:
        level = max(levels.get(register, 0) for register in arguments)
        levels[result] = level + (level % 2 != isinstance(function, Loop))
    return levels


def _fused(operations: Sequence[Operation], wanted: Set[int]) -> _Call:
    """Makes one call of a level's loops. Only the `wanted` registers are written out."""
    made = [operation.result for operation in operations]
    inputs = sorted({register for operation in operations for register in operation.arguments} - set(made))
    own = {register: place for place, register in enumerate(inputs + made)}
    terms = [LoopCall(cast(Loop, o.function), [own[r] for r in o.arguments]) for o in operations]
    kept = [register for register in made if register in wanted]
    return FusedLoops(len(inputs), terms, [own[register] for register in kept]).run, inputs, kept


def _reader(registers: Sequence[int]) -> Callable[[list[Column]], Sequence[Column]]:
    """Returns a function that picks those registers, as a sequence even when there is only one."""
    return itemgetter(*registers) if len(registers) > 1 else itemgetter(slice(registers[0], registers[0] + 1))
