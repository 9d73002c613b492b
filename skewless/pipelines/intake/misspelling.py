"""Tells a field that live rows misspell from one that they merely leave out."""

import functools
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from skewless.pipelines.intake.batch import loose_name
from skewless.pipelines.intake.selection import roots_of

_LIKENESS = 0.75  # Two letters swapped, in a name of four.
_MOST_NAMES = 200  # More than this are data, not names.


def misspellings(absent: Mapping[str, set[str]], read: Collection[str]) -> list[str]:
    """A warning for each path that no row has, if a field that nothing reads is spelt much like it."""
    known = {root for path in read for root in roots_of(path)}
    found = (
        (path, _likest(path, frozenset(names - known)))
        for path, names in absent.items()
        if len(names) <= _MOST_NAMES
    )
    return [f"no row has {path!r}, so it is null; is {name!r} a misspelling?" for path, name in found if name]


@functools.lru_cache(maxsize=64)
def _likest(path: str, names: frozenset[str]) -> str | None:
    """Each name is compared with the part of the path at its own depth."""
    steps = path.split(".")
    for depth in sorted({name.count(".") for name in names} & set(range(len(steps)))):
        ends = {
            loose_name(name.rpartition(".")[2]): name for name in sorted(names) if name.count(".") == depth
        }
        for end in get_close_matches(loose_name(steps[depth]), ends, 1, _LIKENESS):
            return ends[end]
    return None
