"""What a request sees, by scanning every row for every value. It shares no code with the engine."""

import math
from collections import defaultdict
from dataclasses import dataclass

from skewless.pipelines.specs.definitions import Aggregation, Group, GroupRead, Lookup, Scene, Source, Window
from skewless.pipelines.specs.expressions import names_in
from tests.reference import aggregates
from tests.reference.aggregates import ascending, order_key
from tests.reference.operators import evaluate


@dataclass(frozen=True)
class Row:
    """A source's row in plain values. In a timeless table, both times are minus infinity."""

    values: dict
    time_ms: float
    arrival_ms: float


class Request:
    """Any column or feature of a scene, for one row. `history` has each leaf source's deduplicated rows."""

    def __init__(self, scene: Scene, history: dict[str, list[Row]], columns: dict) -> None:
        self._scene = scene
        self._history = history
        self._columns = columns

    def __getitem__(self, name: str):
        if name in self._columns:
            return self._columns[name]
        if expr := self._scene.derived.get(name):
            return evaluate(expr, {argument: self[argument] for argument in names_in(expr)})
        (read,) = (read for read in self._scene.reads if name in read.features)
        key = {binding: self[binding] for binding in read.group.bindings}
        if read.list_binding is None:
            return self._stored(read, name, key)
        if key[read.list_binding] is None:
            return None
        return [self._stored(read, name, key | {read.list_binding: part}) for part in key[read.list_binding]]

    def _stored(self, read: GroupRead, name: str, bound: dict):
        group, now_ms = read.group, self["request_time"]
        key = [bound[binding] for binding in group.bindings]
        rows = [
            row
            for leaf in group.source.leaves
            for row in self._history[leaf.name]
            if None not in key and [row.values[column] for column in group.key] == key
            if row.arrival_ms <= now_ms
        ]
        feature = group.features[name]
        if isinstance(feature, Lookup):
            return _look_up(group, feature, rows, now_ms)
        return _aggregate(group.source, feature, rows, now_ms)


def deduplicated(leaf: Source, rows: list[Row]) -> list[Row]:
    if leaf.kind == "table" or not leaf.id:
        return rows
    kept, first_arrival_ms = [], {}
    for row in sorted(rows, key=lambda row: (row.arrival_ms, row.time_ms, _content(leaf, row))):
        id = tuple(row.values[column] for column in leaf.id)
        if (
            None in id
            or id not in first_arrival_ms
            or row.arrival_ms - first_arrival_ms[id] >= leaf.dedupe_ms
        ):
            first_arrival_ms[id] = row.arrival_ms
            kept.append(row)
    return kept


def _content(source: Source, row: Row):
    return order_key([_signed(row.values[column]) for column in sorted(source.columns)])


def _signed(value):
    """Between rows that tie on all else, -0.0 comes before 0.0."""
    if isinstance(value, list):
        return list(map(_signed, value))
    return (value, math.copysign(1, value)) if isinstance(value, int | float) else value


def _recency(source: Source, row: Row):
    return row.time_ms, row.arrival_ms, order_key([row.values[column] for column in source.id])


def _version(source: Source, row: Row):
    """A table's ids that are whole numbers, with any letter before them, go by their number."""
    ids = [row.values[column] for column in source.id]
    return (
        row.time_ms,
        row.arrival_ms,
        order_key([id.rjust(40, "0") if isinstance(id, str) else id for id in ids]),
    )


def _look_up(group: Group, feature: Lookup, rows: list[Row], now_ms: int):
    source = group.source
    seen = [row for row in rows if row.time_ms <= now_ms]
    latest = max(
        seen,
        key=lambda row: (_version(source, row), _recency(source, row), _content(source, row)),
        default=None,
    )
    if latest is None or (group.ttl_ms is not None and latest.time_ms < now_ms - group.ttl_ms):
        return None
    return (
        None if source.deleted and evaluate(source.deleted, latest.values) else latest.values[feature.column]
    )


def _windows(feature: Aggregation) -> list[Window]:
    """The feature's own window and, for a decayed one, how far back it remembers."""
    if "half_life" not in feature.options:
        return [feature.window]
    memory_ms = aggregates.HALF_LIVES_REMEMBERED * feature.options["half_life"]
    return [feature.window, Window(memory_ms, step_ms=memory_ms)]


def _covers(window: Window, time_ms: int, now_ms: int) -> bool:
    if window.length_ms is None:
        return time_ms < now_ms
    return (now_ms - window.length_ms) // window.step_ms * window.step_ms <= time_ms < now_ms


def _aggregate(source: Source, feature: Aggregation, rows: list[Row], now_ms: int):
    rows = [row for row in rows if all(_covers(window, row.time_ms, now_ms) for window in _windows(feature))]
    rows = [row for row in rows if feature.where is None or evaluate(feature.where, row.values)]
    tie_breakers = feature.aligned or ([feature.of] if feature.of else [])
    rows.sort(
        key=lambda row: (_recency(source, row), order_key([evaluate(e, row.values) for e in tie_breakers]))
    )

    counted = defaultdict(list)
    for row in rows:
        for category in _elements(evaluate(feature.by, row.values)) if feature.by else [None]:
            for value in _counted_values(feature, row, now_ms):
                counted[category].append((value, now_ms - row.time_ms))

    if _is_past_cap(feature, counted):
        return None
    if feature.by is None:
        return _finish(feature, counted[None])
    return {category: _finish(feature, counted[category]) for category in ascending(counted)}


def _elements(value) -> list:
    return [element for element in (value if isinstance(value, list) else [value]) if element is not None]


def _counted_values(feature: Aggregation, row: Row, now_ms: int) -> list:
    """With no `of`, each event counts once, as its age."""
    if feature.of is None:
        return [now_ms - row.time_ms]
    value = evaluate(feature.of, row.values)
    if feature.aligned:
        return [value]
    return _elements([value] if feature.function in aggregates.TAKE_LISTS_WHOLE else value)


def _is_past_cap(feature: Aggregation, counted: dict[object, list[tuple]]) -> bool:
    """The cap limits categories, and the values in an exact window. A vector's positions are categories."""
    categories = [category for category, values in counted.items() for _ in values]
    if feature.function == "vector_mean":
        vectors = [vector for values in counted.values() for vector, _ in values]
        categories = [position for vector in vectors for position, x in enumerate(vector) if x is not None]
    is_exact = feature.window.length_ms is not None and feature.window.step_ms == 1
    keeps_each_value = is_exact and feature.function not in aggregates.NEVER_CAPPED_BY_EVENTS
    return len(categories if keeps_each_value else set(categories)) > feature.cap


def _finish(feature: Aggregation, counted: list[tuple]):
    values, ages = [value for value, _ in counted], [age for _, age in counted]
    if feature.function in aggregates.CAPPED_BY_DISTINCT_VALUES and len(set(values)) > feature.cap:
        return None
    return aggregates.AGGREGATES[feature.function](values, ages, **feature.options)
