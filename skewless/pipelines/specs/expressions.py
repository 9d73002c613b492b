"""Typed expression trees. Only `operators.framework.call` builds a `Call`, after checking its types."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from skewless.pipelines.columns import DataType

REQUEST_TIME = "request_time"

Scalar = bool | int | float | str | None


@dataclass(frozen=True)
class Ref:
    """A reference to a column or another feature, by name."""

    name: str
    type: DataType


@dataclass(frozen=True)
class Vocabulary:
    """A fitted list of values. Fingerprints use its `digest` in place of the entries in `parquet`."""

    name: str
    digest: str
    size: int
    parquet: bytes = field(compare=False, repr=False)

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Origin:
    """Identifies the code of a user's operator. `module` and `folder` locate it and are not fingerprinted."""

    version: int
    signature: str
    module: str = field(compare=False)
    folder: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Constant:
    """A literal value. A list is a tuple of scalars, and a map is a tuple of (key, value) pairs by key."""

    value: Scalar | tuple[Scalar, ...] | tuple[tuple[Scalar, Scalar], ...] | Vocabulary
    type: DataType


@dataclass(frozen=True)
class Call:
    """An operator applied to arguments. `origin` is set if the operator is a user's own."""

    operator: str
    args: tuple[Expr, ...]
    type: DataType
    origin: Origin | None = None


Expr = Ref | Constant | Call


def walk(expr: Expr) -> Iterator[Expr]:
    """Yields every node of the tree, with arguments before their call."""
    if isinstance(expr, Call):
        for arg in expr.args:
            yield from walk(arg)
    yield expr


def names_in(*exprs: Expr | None) -> list[str]:
    """Returns the names that the expressions refer to, each once, in order of appearance."""
    nodes = (node for expr in exprs if expr is not None for node in walk(expr))
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, Ref)))


def conjuncts(condition: Expr | None) -> list[Expr]:
    """Splits `a and b and c` into `[a, b, c]`."""
    if isinstance(condition, Call) and condition.operator == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition is None else [condition]
