"""Aggregates that pick events, by time or by value."""

from collections.abc import Callable

import numpy as np

from skewless.pipelines.aggregation.aggregates.families import (
    Greatest,
    Least,
    Newest,
    NewestDistinct,
    Oldest,
    Picking,
)
from skewless.pipelines.aggregation.aggregates.registry import K, aggregate, int_option, same_type
from skewless.pipelines.aggregation.aggregates.window_view import WindowView
from skewless.pipelines.aggregation.windows import Spans, greatest, least, newest_row, oldest_row
from skewless.pipelines.columns import INT64, Column, from_order_words, list_of, owner_rows, ranked
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Aggregation


@aggregate(keeps=lambda spec: Least(1), gives=same_type, example=("of: price", 2.0))
def min_(view: WindowView, spec: Aggregation) -> Column:
    """The least value."""
    return _extreme(view, least)


@aggregate(keeps=lambda spec: Greatest(1), gives=same_type, example=("of: price", 8.0))
def max_(view: WindowView, spec: Aggregation) -> Column:
    """The greatest value."""
    return _extreme(view, greatest)


@aggregate(keeps=lambda spec: Oldest(1), gives=same_type, lists="whole", example=("of: item", "a"))
def first(view: WindowView, spec: Aggregation) -> Column:
    """The oldest value. A list or map is one value."""
    return view.state[0].take(oldest_row(view.spans))


@aggregate(keeps=lambda spec: Newest(1), gives=same_type, lists="whole", example=("of: item", "c"))
def last(view: WindowView, spec: Aggregation) -> Column:
    """The newest value. A list or map is one value."""
    return view.state[0].take(newest_row(view.spans))


@aggregate(
    keeps=lambda spec: Oldest(1), gives=INT64, requires_of=False, changes_with_time=True, example=("", 5000)
)
def time_since_first(view: WindowView, spec: Aggregation) -> Column:
    """Milliseconds from the oldest event, or with `of` the oldest value, to the request."""
    return _ages(view, oldest_row(view.spans), view.query_time_ms)


@aggregate(
    keeps=lambda spec: Newest(1),
    gives=INT64,
    requires_of=False,
    changes_with_time=True,
    example=("of: price", 2000),
)
def time_since_last(view: WindowView, spec: Aggregation) -> Column:
    """Milliseconds from the newest event, or with `of` the newest value, to the request."""
    return _ages(view, newest_row(view.spans), view.query_time_ms)


@aggregate(
    keeps=lambda spec: Oldest(int_option(spec, "k")),
    gives=list_of,
    options=K,
    refuses_vectors=True,
    makes_sequences=True,
    example=("of: item, k: 2", ["a", "b"]),
)
def first_k(view: WindowView, spec: Aggregation) -> Column:
    """The `k` oldest values, oldest first."""
    return _picked(view, spec)


@aggregate(
    keeps=lambda spec: Newest(int_option(spec, "k")),
    gives=list_of,
    options=K,
    refuses_vectors=True,
    makes_sequences=True,
    example=("of: item, k: 3", ["c", "a", "a"]),
)
def last_k(view: WindowView, spec: Aggregation) -> Column:
    """The `k` newest values, newest first."""
    return _picked(view, spec)


@aggregate(
    keeps=lambda spec: NewestDistinct(int_option(spec, "k")),
    gives=list_of,
    options=K,
    refuses_vectors=True,
    example=("of: item, k: 3", ["c", "a", "b"]),
)
def last_k_distinct(view: WindowView, spec: Aggregation) -> Column:
    """The `k` values seen most recently, each once, newest first."""
    return _picked(view, spec)


@aggregate(
    keeps=lambda spec: Greatest(int_option(spec, "k")),
    gives=list_of,
    options=K,
    example=("of: price, k: 2", [8.0, 4.0]),
)
def top_k(view: WindowView, spec: Aggregation) -> Column:
    """The `k` greatest values, greatest first, repeats included."""
    return _picked(view, spec)


@aggregate(
    keeps=lambda spec: Least(int_option(spec, "k")),
    gives=list_of,
    options=K,
    example=("of: price, k: 2", [2.0, 2.0]),
)
def bottom_k(view: WindowView, spec: Aggregation) -> Column:
    """The `k` least values, least first, repeats included."""
    return _picked(view, spec)


def _extreme(view: WindowView, pick: Callable[[Spans, Ints], Ints]) -> Column:
    values, present = view.state[0], view.spans.counts > 0
    if values.type.is_fixed:
        return from_order_words(pick(view.spans, view.rows.order_words), present, values.type)
    ranks, distinct = ranked(values)
    return distinct.take(np.where(present, pick(view.spans, ranks), -1))


def _picked(view: WindowView, spec: Aggregation) -> Column:
    assert isinstance(view.family, Picking)
    offsets, rows = view.family.pick(view.state, view.spans, int_option(spec, "k"))
    if spec.of is None:
        return Column.lists(offsets, _ages(view, rows, view.query_time_ms[owner_rows(offsets)]))
    return Column.lists(offsets, view.state[spec.aligned.index(spec.of) if spec.aligned else 0].take(rows))


def _ages(view: WindowView, rows: Ints, at_ms: Ints) -> Column:
    times = Column.ints(view.time_ms).take(rows)
    return Column.ints(at_ms - times.values, times.valid)
