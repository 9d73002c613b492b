"""Parses and solves operators' signatures, such as `(items: list<S>, size: const int64) -> list<S>`.

A capital letter is a type variable, which stands for one type throughout a signature. `key` is any type that
a key can have, and may differ between parameters. A `const` argument must be a literal. A last parameter
marked `*` takes one or more arguments.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    KEY_TYPES,
    NULL,
    SCALAR_TYPES,
    TIMESTAMP,
    DataType,
    TypeKind,
)
from skewless.pipelines.operators.framework.literals import literal
from skewless.pipelines.specs import Constant, Expr

# What each type variable may stand for. `T` may also be a list or a map. `E` is for values that are compared
# for equality, so a column of ints never widens to floats to fit it.
VARIABLES: Mapping[str, tuple[DataType, ...]] = {
    "T": SCALAR_TYPES,
    "S": SCALAR_TYPES,
    "E": SCALAR_TYPES,
    "K": KEY_TYPES,
    "key": KEY_TYPES,
    "N": (INT64, FLOAT64),
}
_WIDENING_COSTS = {
    (BOOL, INT64): 1,
    (TIMESTAMP, INT64): 1,
    (INT64, FLOAT64): 2,
    (BOOL, FLOAT64): 3,
    (TIMESTAMP, FLOAT64): 3,
}
_PARAMETER = re.compile(r"(\*?)(\w+): (const )?(\w+(?:<.*>)?)(?: = (.+))?")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: DataType
    is_const: bool = False
    repeats: bool = False
    default: Constant | None = None


@dataclass(frozen=True)
class Signature:
    text: str
    parameters: tuple[Parameter, ...]
    result: DataType

    @staticmethod
    def parse(text: str) -> Signature:
        listed, result = text.removeprefix("(").split(") -> ")
        return Signature(text, tuple(map(_parameter, re.split(r", (?=\*?\w+:)", listed))), _type(result))

    def arguments(self, args: Sequence[Expr], keywords: Mapping[str, Expr]) -> list[Expr] | None:
        """Returns all arguments in order, with defaults, or None if they do not fit the parameters."""
        rest = self.parameters[len(args) :]
        if len(args) > len(self.parameters) and not self.parameters[-1].repeats:
            return None
        if not keywords.keys() <= {parameter.name for parameter in rest}:
            return None
        filled = [arg for parameter in rest if (arg := keywords.get(parameter.name, parameter.default))]
        return [*args, *filled] if len(filled) == len(rest) else None

    def parameters_for(self, count: int) -> tuple[Parameter, ...]:
        """Returns the parameter for each of `count` arguments, repeating a last one that is marked `*`."""
        return self.parameters + self.parameters[-1:] * (count - len(self.parameters))

    def solve(self, types: Sequence[DataType]) -> tuple[list[DataType], DataType]:
        """Fills in the type variables for arguments of these types. Returns the parameter and result types.

        The arguments may still not convert to those types, so the caller must check.
        """
        patterns = [parameter.type for parameter in self.parameters_for(len(types))]
        bound: dict[str, DataType] = {}
        for pattern, type in zip(patterns, types, strict=True):
            for variable, found in _bindings(pattern, type):
                bound[variable] = common_type(bound.get(variable, NULL), found) or bound[variable]
        solved = []
        for pattern, type in zip(patterns, types, strict=True):
            own = {variable: found for variable, found in _bindings(pattern, type) if variable == "key"}
            solved.append(_substitute(pattern, bound | own))
        return solved, _substitute(self.result, bound)


def widening_cost(given: DataType, wanted: DataType) -> int | None:
    """Returns the cost of converting `given` to `wanted`: 0 if they agree, None if that is not implicit."""
    if given in (wanted, NULL):
        return 0
    if given.kind != wanted.kind:
        return _WIDENING_COSTS.get((given, wanted))
    if given.kind == "map" and given.children[0] not in (wanted.children[0], NULL):
        return None
    return widening_cost(given.element, wanted.element)


def common_type(a: DataType, b: DataType) -> DataType | None:
    """Returns whichever of the two types the other widens to, or None."""
    return next((b for a, b in ((a, b), (b, a)) if widening_cost(a, b) is not None), None)


def _bindings(pattern: DataType, type: DataType) -> Iterator[tuple[str, DataType]]:
    if pattern.kind in VARIABLES:
        yield pattern.kind, type
    elif pattern.kind == type.kind:
        for inner, child in zip(pattern.children, type.children, strict=True):
            yield from _bindings(inner, child)


def _substitute(pattern: DataType, bound: Mapping[str, DataType]) -> DataType:
    if pattern.kind not in VARIABLES:
        return DataType(pattern.kind, tuple(_substitute(child, bound) for child in pattern.children))
    found = bound.get(pattern.kind, NULL)
    if str(pattern) == "T" and found.children:
        return DataType(found.kind, tuple(INT64 if child == NULL else child for child in found.children))
    return found if found in VARIABLES[pattern.kind] else INT64


def _parameter(text: str) -> Parameter:
    if not (found := _PARAMETER.fullmatch(text)):
        raise ValueError(f"cannot read the parameter {text!r}; write it as 'name: type'")
    star, name, const, type, default = found.groups()
    value = literal(ast.literal_eval(default)) if default else None
    return Parameter(name, _type(type), bool(const), bool(star), value)


def _type(text: str) -> DataType:
    kind, _, inner = text.partition("<")
    if kind not in (*VARIABLES, *map(str, SCALAR_TYPES), "list", "map"):
        raise ValueError(f"unknown type {text!r} in a signature")
    children = inner.removesuffix(">").split(", ", 1 if kind == "map" else 0) if inner else []
    return DataType(cast(TypeKind, kind), tuple(map(_type, children)))
