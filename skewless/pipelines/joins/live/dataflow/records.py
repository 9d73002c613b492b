"""Holds the batches of records that pass between the steps of the live join."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from skewless.pipelines.columns import Column, DataType, Packer
from skewless.pipelines.jit import Bools, Ints

# The join's own columns start with a dot, which no user's column does.
KEY = ".key"
"""The bytes that choose a row's bucket in the next step, and its entry in that step's state."""
TIME = ".time"


@dataclass(frozen=True)
class RecordRows:
    """A batch of records, as one or more named columns of the same length."""

    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def ints(self, name: str) -> Ints:
        return self.columns[name].values

    def each(self, names: Iterable[str]) -> list[Column]:
        return [self.columns[name] for name in names]

    def take(self, rows: Ints) -> RecordRows:
        return RecordRows({name: column.take(rows) for name, column in self.columns.items()})

    def where(self, keep: Bools) -> RecordRows:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def plus(self, columns: Mapping[str, Column]) -> RecordRows:
        return RecordRows({**self.columns, **columns})


class RecordLayout:
    """The columns of one kind of record. They are packed in name order, so reordering a plan is safe."""

    def __init__(self, types: Mapping[str, DataType]) -> None:
        self.types = dict(sorted(types.items()))
        self._packer = Packer(list(self.types.values()))
        self._empty = RecordRows({name: Column.nulls(type, 0) for name, type in self.types.items()})

    def concat(self, *parts: RecordRows) -> RecordRows:
        """Concatenates the parts, and keeps only this layout's columns."""
        filled = [part for part in parts if len(part)]
        if not filled:
            return self._empty
        return RecordRows({name: Column.concat([part[name] for part in filled]) for name in self.types})

    def pack(self, columns: Mapping[str, Column], rows: Ints) -> Column:
        return self._packer.pack([columns[name] for name in self.types], rows)

    def unpack(self, packed: Column) -> RecordRows:
        if not len(packed):
            return self._empty
        return RecordRows(dict(zip(self.types, self._packer.unpack(packed), strict=True)))


@dataclass
class Flow:
    """The records in transit, by channel, and the counts that the steps have made, by dotted name."""

    channels: defaultdict[str, list[RecordRows]] = field(default_factory=lambda: defaultdict(list))
    counts: Counter[str] = field(default_factory=Counter)

    def send(self, channel: str, rows: RecordRows) -> None:
        if len(rows):
            self.channels[channel].append(rows)

    def receive(self, channel: str, layout: RecordLayout) -> RecordRows:
        return layout.concat(*self.channels.pop(channel, ()))

    def count(self, name: str, count: int | np.integer) -> None:
        if count:
            self.counts[name] += int(count)


def have_no_null(columns: Sequence[Column]) -> Bools:
    """Marks the rows in which no column is null. A key that has a null matches nothing."""
    return np.logical_and.reduce([column.valid for column in columns])
