"""Computes a scene's features for many rows, each as of its own request time.

A group's key may be another feature, so stored features are read in levels. For each level:

1. The derived features that its keys need are computed.
2. The keys and times of all its groups are handed to a `FeatureReader` together, which may shuffle them.
3. The values that come back are added to the rows.

The remaining derived features are computed last.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from skewless.offline.engines import Partitioned, add_up
from skewless.pipelines.aggregation.groups import GroupValues, read_as_of
from skewless.pipelines.columns import TIMESTAMP, Column, key_columns, owner_rows
from skewless.pipelines.execution import Program
from skewless.pipelines.jit import Ints
from skewless.pipelines.resources import reserve
from skewless.pipelines.specs import (
    REQUEST_TIME,
    Expr,
    Group,
    GroupRead,
    Scene,
    Source,
    SourceRows,
    direct_inputs,
    downstream_of,
    upstream_of,
)

_LISTED_KEY_BYTES, _LISTED_VALUE_BYTES = 80, 20
"""The working memory for each element of a list that is looked up, and for each feature of the element."""


class KeyTimes(NamedTuple):
    """The keys to look up in one group. Each has a time and, to be read from the archive, a pin."""

    keys: list[Column]
    time_ms: Ints
    pins: Ints | None = None


class SceneRows(NamedTuple):
    """Rows to compute features for. With `pins`, each sees only the commits up to its own.

    `requests` has a code for each row's request, for features that look across candidates.
    """

    columns: Mapping[str, Column]
    time_ms: Ints
    pins: Ints | None = None
    requests: Ints | None = None

    def keys_for(self, read: GroupRead) -> KeyTimes:
        """Returns one key for each row or, if the group is looked up by a list, for each of its elements."""
        keys = key_columns(read.group.bindings, self.columns, len(self.time_ms))
        if (owners := self.owners(read)) is None:
            return KeyTimes(keys, self.time_ms, self.pins)
        reserve(len(owners) * (_LISTED_KEY_BYTES + _LISTED_VALUE_BYTES * len(read.features)))
        keys = [key.children[0] if key.children else key.take(owners) for key in keys]
        return KeyTimes(keys, self.time_ms[owners], None if self.pins is None else self.pins[owners])

    def owners(self, read: GroupRead) -> Ints | None:
        """Returns the row of each key of `keys_for`, or None if each row has one key."""
        return None if (lists := self._lists(read)) is None else owner_rows(lists.offsets)

    def by_row(self, read: GroupRead, features: Mapping[str, Column]) -> dict[str, Column]:
        """Turns the values for the keys of `keys_for` into one value, or one list, for each row."""
        if (lists := self._lists(read)) is None:
            return dict(features)
        return {name: Column.lists(lists.offsets, values, lists.valid) for name, values in features.items()}

    def _lists(self, read: GroupRead) -> Column | None:
        name = read.list_binding
        return None if name is None else self.columns[name].broadcast(len(self.time_ms))


@dataclass(frozen=True)
class LookupCounts:
    """Counts the `keys` looked up and their `hits` by group, and the values that were `capped` by feature."""

    keys: Mapping[str, int] = field(default_factory=dict)
    hits: Mapping[str, int] = field(default_factory=dict)
    capped: Mapping[str, int] = field(default_factory=dict)

    @property
    def hit_rates(self) -> dict[str, float]:
        return {group: self.hits[group] / count for group, count in self.keys.items() if count}


class Computed(NamedTuple):
    """The given columns and every feature of some rows."""

    columns: dict[str, Column]
    counts: LookupCounts

    @property
    def rows(self) -> SceneRows:
        return SceneRows(self.columns, self.columns[REQUEST_TIME].values)


class FeatureReader(Protocol):
    def read(
        self, reads: Sequence[GroupRead], keys: Partitioned[list[KeyTimes]]
    ) -> Partitioned[list[GroupValues]]:
        """Returns, for each of a level's reads, the values of its keys."""


class ReadLevel(NamedTuple):
    """Groups that can be read together, once the `derived` features in their keys are computed."""

    derived: dict[str, Expr]
    reads: list[GroupRead]


def read_levels(scene: Scene, given: Collection[str]) -> list[ReadLevel]:
    """Returns the levels of all features that are not `given`. The last has no reads."""
    known, inputs, levels = set(given), direct_inputs(scene), []
    derived = {name: expr for name, expr in scene.derived.items() if name not in known}
    reads = [replace(r, features=tuple(n for n in r.features if n not in known)) for r in scene.reads]
    while reads := [read for read in reads if not known.issuperset(read.features)]:
        unread = downstream_of(scene, (name for read in reads for name in read.features), given=known)
        ready = [read for read in reads if unread.isdisjoint(read.group.bindings)]
        open_inputs = {name: needs for name, needs in inputs.items() if name not in known}
        for_keys = {name for read in ready for name in upstream_of(open_inputs, read.features[0])}
        levels.append(
            ReadLevel({name: derived.pop(name) for name in list(derived) if name in for_keys}, ready)
        )
        known.update(levels[-1].derived, *(read.features for read in ready))
    return [*levels, ReadLevel(derived, [])]


def compute_features(
    scene: Scene, given: Collection[str], rows: Partitioned[SceneRows], reader: FeatureReader
) -> Partitioned[Computed]:
    """Computes the scene's features. Those that are `given` must be among the rows' columns, and are kept."""
    state = rows.map(_start)
    for derived, reads in read_levels(scene, given):
        state = state.map(partial(_derive, derived)) if derived else state
        if reads:
            values = reader.read(reads, state.map(partial(_keys_of, reads)))
            state = state.combine(values, partial(_add_values, reads))
    return state.map(_finish)


class _InProgress(NamedTuple):
    rows: SceneRows
    counts: LookupCounts

    def plus(self, columns: Mapping[str, Column]) -> "_InProgress":
        return self._replace(rows=self.rows._replace(columns={**self.rows.columns, **columns}))


def _start(rows: SceneRows) -> _InProgress:
    return _InProgress(rows, LookupCounts()).plus({REQUEST_TIME: Column.ints(rows.time_ms, type=TIMESTAMP)})


def _derive(derived: Mapping[str, Expr], state: _InProgress) -> _InProgress:
    rows = state.rows
    return state.plus(Program(derived).run(rows.columns, len(rows.time_ms), rows.requests))


def _keys_of(reads: Sequence[GroupRead], state: _InProgress) -> list[KeyTimes]:
    return [state.rows.keys_for(read) for read in reads]


def _add_values(reads: Sequence[GroupRead], state: _InProgress, values: list[GroupValues]) -> _InProgress:
    counts = [state.counts]
    for read, found in zip(reads, values, strict=True):
        state, group = state.plus(state.rows.by_row(read, found.features)), read.group.name
        counts.append(
            LookupCounts({group: len(found.hits)}, {group: int(np.count_nonzero(found.hits))}, found.capped)
        )
    return state._replace(counts=add_up(counts))


def _finish(state: _InProgress) -> Computed:
    length = len(state.rows.time_ms)
    return Computed(
        {name: column.broadcast(length) for name, column in state.rows.columns.items()}, state.counts
    )


class Question(NamedTuple):
    """Asks an index for some of a group's features. Each key has a time, and perhaps a pin."""

    group: Group
    names: tuple[str, ...]
    keys: Sequence[Column]
    time_ms: Ints
    pins: Ints | None


class FeatureIndex(Protocol):
    """Looks stored features up for itself, as a stream's index of the archive does."""

    def answer(self, questions: Sequence[Question]) -> list[GroupValues]: ...


Stored = Callable[[Source], SourceRows] | FeatureIndex
"""Where stored features come from in this process: each source's rows, or an index."""


class LocalFeatures(NamedTuple):
    """The `FeatureReader` for rows that are all in this process."""

    stored: Stored

    def read(
        self, reads: Sequence[GroupRead], keys: Partitioned[list[KeyTimes]]
    ) -> Partitioned[list[GroupValues]]:
        stored, pairs = self.stored, zip(reads, keys.only(), strict=True)
        questions = [Question(read.group, read.features, *own) for read, own in pairs]
        if not callable(stored):
            return Partitioned.of(stored.answer(questions))
        return Partitioned.of(
            [read_as_of(q.group, q.names, stored(q.group.source), *q[2:]) for q in questions]
        )


def features_at(
    scene: Scene,
    columns: Mapping[str, Column],
    time_ms: Ints,
    stored: Stored,
    *,
    pins: Ints | None = None,
    requests: Ints | None = None,
) -> Computed:
    """As `compute_features`, for rows in this process. Features that are among `columns` are kept."""
    rows = Partitioned.of(SceneRows(columns, time_ms, pins, requests))
    return compute_features(scene, columns, rows, LocalFeatures(stored)).only()
