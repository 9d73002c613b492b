"""Runs typed expressions over columns.

>>> from skewless.pipelines.columns import INT64
>>> from skewless.pipelines.operators.framework import call, literal
>>> program = Program({"doubled": call("multiply", [Ref("clicks", INT64), literal(2)])})
>>> program.run({"clicks": Column.ints(np.array([1, 2, 3]))}, 3)["doubled"].values.tolist()
[2, 4, 6]
"""

from collections.abc import Mapping

import numpy as np

from skewless.pipelines.columns import Column
from skewless.pipelines.execution.piecewise import in_pieces
from skewless.pipelines.execution.scheduling import Operation, schedule
from skewless.pipelines.jit import Ints
from skewless.pipelines.operators.framework import constant_column, implementation, looks_across
from skewless.pipelines.resources import PIECE_ROWS, active_budget, reserve, temporary_reservations
from skewless.pipelines.specs import Call, Constant, Expr, Ref

_REQUESTS = 0  # The register that holds each row's request.


class Program:
    """Compiles named expressions to a flat list of steps over registers, which any thread may then run.

    An expression may refer to the ones before it. Equal subexpressions are computed only once.
    """

    def __init__(self, exprs: Mapping[str, Expr]) -> None:
        self._registers: list[Column | None] = [None]
        self._known: dict[object, int] = {}
        self._inputs: dict[str, int] = {}
        self._outputs: dict[str, int] = {}
        self._operations: list[Operation] = []
        for name, expr in exprs.items():
            self._outputs[name] = self._place(expr)
        self._steps = schedule(self._operations, set(self._outputs.values()))
        self._looks_across = any(_REQUESTS in operation.arguments for operation in self._operations)

    def run(
        self, columns: Mapping[str, Column], length: int, requests: Ints | None = None
    ) -> dict[str, Column]:
        """Returns the column of each expression.

        Each input has one row or `length` rows. A result that depends only on one-row inputs has one row.
        `requests` numbers each row's request, for operators that look across candidates. By default all rows
        are one request.
        """
        if length < 2 * PIECE_ROWS or self._looks_across or not self._steps:
            return self._run_whole(columns, length, requests)
        return in_pieces(self._run_whole, {name: columns[name] for name in self._inputs}, length)

    def _run_whole(
        self, columns: Mapping[str, Column], length: int, requests: Ints | None = None
    ) -> dict[str, Column]:
        if active_budget() is None:
            return self._run_steps(columns, length, requests, is_metered=False)
        with temporary_reservations():
            results = self._run_steps(columns, length, requests, is_metered=True)
        reserve(sum(column.variable_bytes for column in results.values()))
        return results

    def _run_steps(
        self, columns: Mapping[str, Column], length: int, requests: Ints | None, *, is_metered: bool
    ) -> dict[str, Column]:
        registers: list[Column] = self._registers.copy()  # type: ignore[assignment]
        for name, register in self._inputs.items():
            registers[register] = columns[name]
        if self._looks_across:
            registers[_REQUESTS] = Column.ints(np.zeros(length, np.int64) if requests is None else requests)
        for function, read, result, last_uses in self._steps:
            if isinstance(result, int):
                registers[result] = function(*read(registers))
                if is_metered:
                    reserve(registers[result].variable_bytes)
            else:
                for register, column in zip(result, function(*read(registers)), strict=True):
                    registers[register] = column
            for register in last_uses:
                registers[register] = None  # type: ignore[call-overload]  # Frees a large intermediate early.
        return {name: registers[register] for name, register in self._outputs.items()}

    def _place(self, expr: Expr) -> int:
        """Adds the operations that compute `expr`, and returns the register that will hold it."""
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
        name, function, operands = implementation(expr)
        arguments = tuple(map(self._place, operands))
        key = (name, arguments, tuple(arg for arg in expr.args if isinstance(arg, Constant)))
        if key not in self._known:
            self._known[key] = self._new_register()
            if looks_across(expr.operator):
                arguments = (_REQUESTS, *arguments)
            self._operations.append(Operation(function, arguments, self._known[key]))
        return self._known[key]

    def _new_register(self, constant: Constant | None = None) -> int:
        self._registers.append(constant_column(constant) if constant else None)
        return len(self._registers) - 1


def evaluate(expr: Expr, columns: Mapping[str, Column], length: int) -> Column:
    """Evaluates one expression to a column of `length` rows. Keep a `Program` for one that runs often."""
    return Program({"": expr}).run(columns, length)[""].broadcast(length)
