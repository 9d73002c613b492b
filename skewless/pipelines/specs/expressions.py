"""Typed expression trees. `operators.call` is the one place that builds a `Call`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from skewless.pipelines.columns import DataType

REQUEST_TIME = "request_time"

Scalar = bool | int | float | str | None


@dataclass(frozen=True)
class Ref:
    """A column or another feature, by name."""

    name: str
    type: DataType


@dataclass(frozen=True)
class Vocabulary:
    """A fitted list of values, too long to spell out. Its `digest` stands for the entries in `parquet`."""

    name: str
    digest: str
    size: int
    parquet: bytes = field(compare=False, repr=False)

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Origin:
    """Which code a user's operator is, and where to find it. Moving the code changes no meaning."""

    version: int
    signature: str
    module: str = field(compare=False)
    folder: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Constant:
    """A list is a tuple of scalars; a map is a tuple of (key, value) pairs in key order."""

    value: Scalar | tuple[Scalar, ...] | tuple[tuple[Scalar, Scalar], ...] | Vocabulary
    type: DataType


@dataclass(frozen=True)
class Call:
    operator: str
    args: tuple[Expr, ...]
    type: DataType
    origin: Origin | None = None


Expr = Ref | Constant | Call


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node of the tree, arguments first."""
    if isinstance(expr, Call):
        for arg in expr.args:
            yield from walk(arg)
    yield expr


def names_in(*exprs: Expr | None) -> list[str]:
    """The names that the expressions refer to, each once, in order of appearance."""
    nodes = (node for expr in exprs if expr is not None for node in walk(expr))
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, Ref)))


def conjuncts(condition: Expr | None) -> list[Expr]:
    """The conditions that `and` joins, in order."""
    if isinstance(condition, Call) and condition.operator == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition is None else [condition]
