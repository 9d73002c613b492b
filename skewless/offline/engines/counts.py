"""Adds up the counts that a job's partitions report. The total does not depend on how rows were split."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from typing import Any, TypeVar

Counts = TypeVar("Counts")


def add_up(values: Iterable[Counts]) -> Counts:
    """Returns the total of one or more records of the same type.

    Numbers add up and sets unite. Dataclasses and dicts are added field by field. None counts for nothing,
    and text is the same in all. A class with a `merged` method, or a field that is `merged_by` a function,
    has its own rule.
    """
    return _total([value for value in values if value is not None])


def merged_by(merge: Callable[[Sequence[Any]], Any]) -> dict[str, Any]:
    """Returns the metadata of a dataclass field whose values `add_up` gives to `merge`, such as `max`."""
    return {"merge": merge}


def _total(values: Sequence[Any]) -> Any:
    if len(values) < 2 or isinstance(first := values[0], str):
        return values[0] if values else None
    if hasattr(first, "merged"):
        return reduce(lambda one, other: one.merged(other), values)
    if is_dataclass(first) and not isinstance(first, type):
        merges = {one.name: one.metadata.get("merge", add_up) for one in fields(first)}
        return replace(first, **{name: f([getattr(v, name) for v in values]) for name, f in merges.items()})
    if isinstance(first, Mapping):
        by_key: dict[Any, list[Any]] = {}
        for mapping in values:
            for key, value in mapping.items():
                by_key.setdefault(key, []).append(value)
        return {key: add_up(found) for key, found in by_key.items()}
    return first.union(*values) if isinstance(first, set | frozenset) else sum(values)
