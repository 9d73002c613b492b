"""Aggregates of which values occur, and how often."""

import numpy as np

from skewless.pipelines.aggregation.aggregates.families import Distinct, Tally
from skewless.pipelines.aggregation.aggregates.registry import K, aggregate, int_option
from skewless.pipelines.aggregation.aggregates.window_view import WindowView
from skewless.pipelines.aggregation.windows import Categories, most_frequent
from skewless.pipelines.columns import INT64, KEY_TYPES, Column, list_of, map_of, offsets_of, ranked
from skewless.pipelines.specs import Aggregation


@aggregate(
    keeps=lambda spec: Distinct(spec.cap + 1), gives=INT64, caps_distinct=True, example=("of: item", 3)
)
def count_distinct(view: WindowView, spec: Aggregation) -> Column:
    """How many different values there are, exactly."""
    return Column.ints(view.distinct)


@aggregate(
    keeps=lambda spec: Tally(spec.cap),
    takes=KEY_TYPES,
    gives=lambda type: map_of(type, INT64),
    caps_distinct=True,
    example=("of: item", {"a": 3, "b": 1, "c": 1}),
)
def histogram(view: WindowView, spec: Aggregation) -> Column:
    """A map from each value to its count."""
    categories = Categories(view.spans, view.state[0], spec.cap)
    return categories.as_map(Column.ints(categories.spans.totals(view.state[1].values)))


@aggregate(
    keeps=lambda spec: Tally(spec.cap),
    gives=list_of,
    options=K,
    caps_distinct=True,
    example=("of: item, k: 2", ["a", "b"]),
)
def most_frequent_k(view: WindowView, spec: Aggregation) -> Column:
    """The `k` most frequent values, the most frequent first; of equals, the lesser."""
    ranks, values = ranked(view.state[0])
    offsets = offsets_of(np.minimum(view.distinct, int_option(spec, "k")))
    return Column.lists(offsets, values.take(most_frequent(view.spans, ranks, view.state[1].values, offsets)))
