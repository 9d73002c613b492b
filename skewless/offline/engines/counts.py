"""Adding up the counts of a job's parts."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

Key = TypeVar("Key")


def added(tallies: Iterable[Mapping[Key, Any]]) -> dict[Key, Any]:
    """Numbers add up, lists unite, and mappings do so key by key."""
    values: dict[Key, list[Any]] = {}
    for tally in tallies:
        for name, value in tally.items():
            values.setdefault(name, []).append(value)
    return {name: _sum(found) for name, found in values.items()}


def _sum(values: list[Any]) -> Any:
    if isinstance(values[0], Mapping):
        return added(values)
    if isinstance(values[0], list):
        return list(dict.fromkeys(item for items in values for item in items))
    return sum(values)
