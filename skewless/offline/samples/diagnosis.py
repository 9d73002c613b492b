"""Why a join found nothing, so that a wrong one does not look healthy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from skewless.pipelines.arrow import to_arrow
from skewless.pipelines.column import Column, owner_rows
from skewless.pipelines.datatypes import INT64, TIMESTAMP
from skewless.pipelines.grouping import match_codes
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.ordering import sort_order


@dataclass(frozen=True)
class Side:
    """One side of a join, under the name that a message gives it."""

    name: str
    keys: Mapping[str, Column]
    time_ms: Ints


def why_nothing_meets(left: Side, right: Side) -> str:
    """The likely cause, given that no row of `right` met one of `left`."""
    for side in (left, right):
        if not len(side.time_ms):
            return f"there are no rows in {side.name}"
        for name, column in side.keys.items():
            if not column.valid.any():
                return f"{name} is always null in {side.name}"
    if not _keys_meet([*left.keys.values()], [*right.keys.values()]):
        return f"the keys never meet, such as {_example(left)} in {left.name} and {_example(right)} in {right.name}"
    apart = left.time_ms.max() < right.time_ms.min() or right.time_ms.max() < left.time_ms.min()
    cause = "the times do not overlap" if apart else "the keys meet, but never inside the window"
    return f"{cause} ({_span(left)}; {_span(right)}); check the window, and each time's unit and zone"


def holds_something(values: Column) -> Bools:
    """Where a stored feature is not null, 0 or empty, which is how a key with no rows reads."""
    if values.type.is_fixed:
        return values.valid & (values.values != 0)
    if values.type.is_text:
        return values.valid
    filled = owner_rows(values.offsets)[holds_something(values.children[-1])]
    return np.bincount(filled, minlength=len(values)) > 0


def time_text(time_ms: int) -> str:
    return f"{np.datetime64(time_ms, 'ms')}Z"


def _keys_meet(left: list[Column], right: list[Column]) -> bool:
    """Keys that cannot be compared one to one, as when none or a list is bound, are taken to meet."""
    if not left or [column.type for column in left] != [column.type for column in right]:
        return True
    return bool((match_codes(left, right)[1] >= 0).any())


def _example(side: Side) -> str:
    row = sort_order([*side.keys.values()])[-1:]
    values = [
        key.take(row).retyped(INT64 if key.type == TIMESTAMP else key.type) for key in side.keys.values()
    ]
    return ", ".join(
        f"{name}={to_arrow(value)[0].as_py()!r:.60}" for name, value in zip(side.keys, values, strict=True)
    )


def _span(side: Side) -> str:
    return f"{side.name}: {time_text(int(side.time_ms.min()))} to {time_text(int(side.time_ms.max()))}"
