"""The types that a column can have."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

TypeKind = Literal[
    "bool", "int64", "float64", "timestamp", "string", "list", "map", "bytes", "struct", "null"
]


@dataclass(frozen=True)
class DataType:
    """The type of a column. `children` are the types inside a list, a map or a struct.

    Definitions cannot name `bytes`, `struct` or `null`. The first two hold the engine's own state, and `null`
    is the type of the literal `None` until its context gives it another.
    """

    kind: TypeKind
    children: tuple[DataType, ...] = ()

    @property
    def is_fixed(self) -> bool:
        """Whether each value is one 64-bit word."""
        return self.kind in ("int64", "float64", "bool", "timestamp")

    @property
    def is_text(self) -> bool:
        return self.kind in ("string", "bytes")

    @property
    def element(self) -> DataType:
        """The type of a list's elements, or of a map's values."""
        return self.children[-1]

    @property
    def is_settled(self) -> bool:
        """Whether no part of the type is still `null`."""
        return self.kind != "null" and all(child.is_settled for child in self.children)

    def __str__(self) -> str:
        return f"{self.kind}<{', '.join(map(str, self.children))}>" if self.children else self.kind


BOOL = DataType("bool")
INT64 = DataType("int64")
FLOAT64 = DataType("float64")
TIMESTAMP = DataType("timestamp")
STRING = DataType("string")
BYTES = DataType("bytes")
NULL = DataType("null")

SCALAR_TYPES = (BOOL, INT64, FLOAT64, TIMESTAMP, STRING)
KEY_TYPES = (BOOL, INT64, TIMESTAMP, STRING)

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1


def list_of(element: DataType) -> DataType:
    return DataType("list", (element,))


def map_of(key: DataType, value: DataType) -> DataType:
    return DataType("map", (key, value))


def struct_of(*fields: DataType) -> DataType:
    return DataType("struct", fields)
