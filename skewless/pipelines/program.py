"""Runs typed expressions over columns."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from skewless.pipelines.column import Column
from skewless.pipelines.expressions import Call, Constant, Expr, Ref
from skewless.pipelines.kernel import Ints
from skewless.pipelines.operators import looks_across
from skewless.pipelines.operators.calls import implementation
from skewless.pipelines.operators.literals import constant_column

_REQUESTS = 0  # The register that holds each row's request.


class _Step(NamedTuple):
    function: Callable[..., Column]
    arguments: tuple[int, ...]
    result: int
    last_uses: list[int]


class Program:
    """Named expressions as a flat list of steps over registers. Built once; any thread may run it.

    An expression may refer to those before it. Equal subexpressions are computed once.
    """

    def __init__(self, exprs: Mapping[str, Expr]) -> None:
        self._registers: list[Column | None] = [None]
        self._known: dict[object, int] = {}
        self._inputs: dict[str, int] = {}
        self._outputs: dict[str, int] = {}
        self._steps: list[_Step] = []
        for name, expr in exprs.items():
            self._outputs[name] = self._place(expr)
        last_reader = {register: step for step in self._steps for register in step.arguments}
        for register in last_reader.keys() - self._outputs.values():
            last_reader[register].last_uses.append(register)
        self._looks_across = _REQUESTS in last_reader

    def run(
        self, columns: Mapping[str, Column], length: int, requests: Ints | None = None
    ) -> dict[str, Column]:
        """Each input has one row or `length`. A result that depends on one-row inputs alone has one row.

        `requests` has a code for each row, equal within a request. Without it all rows are one request.
        """
        registers: list[Column] = self._registers.copy()  # type: ignore[assignment]
        for name, register in self._inputs.items():
            registers[register] = columns[name]
        if self._looks_across:
            registers[_REQUESTS] = Column.ints(np.zeros(length, np.int64) if requests is None else requests)
        read = registers.__getitem__
        for function, arguments, result, last_uses in self._steps:
            registers[result] = function(*map(read, arguments))
            for register in last_uses:
                registers[register] = None  # type: ignore[call-overload]  # Frees a large intermediate early.
        return {name: registers[register] for name, register in self._outputs.items()}

    def _place(self, expr: Expr) -> int:
        """The register that will hold `expr`."""
        if isinstance(expr, Call):
            return self._place_call(expr)
        if isinstance(expr, Ref):
            if expr.name not in self._outputs and expr.name not in self._inputs:
                self._inputs[expr.name] = self._new_register()
            return self._outputs.get(expr.name) or self._inputs[expr.name]
        if expr not in self._known:
            self._known[expr] = self._new_register(expr)
        return self._known[expr]

    def _place_call(self, expr: Call) -> int:
        function, operands = implementation(expr)
        arguments = tuple(map(self._place, operands))
        key = (expr.operator, arguments, tuple(arg for arg in expr.args if isinstance(arg, Constant)))
        if key not in self._known:
            self._known[key] = self._new_register()
            if looks_across(expr.operator):
                arguments = (_REQUESTS, *arguments)
            self._steps.append(_Step(function, arguments, self._known[key], []))
        return self._known[key]

    def _new_register(self, constant: Constant | None = None) -> int:
        self._registers.append(constant_column(constant) if constant else None)
        return len(self._registers) - 1


def evaluate(expr: Expr, columns: Mapping[str, Column], length: int) -> Column:
    """One expression, as `length` rows. Keep a `Program` for one that runs often."""
    return Program({"": expr}).run(columns, length)[""].broadcast(length)
