"""Orders definitions so that each comes after those it needs."""

from collections.abc import Callable, Iterable, Iterator

from skewless.feature_defs.parsing.mistakes import ConfigPlace, Mistakes


def in_dependency_order(
    roots: Iterable[str],
    needs: Callable[[str], Iterable[str]],
    place_of: Callable[[str], ConfigPlace],
    mistakes: Mistakes,
) -> list[str]:
    """Returns the roots and all that they need, each once and after its dependencies.

    A cycle is reported as a mistake, and the edge that closes it is ignored. The walk does not recurse, so a
    chain may have any length.
    """
    done: dict[str, None] = {}
    path: dict[str, Iterator[str]] = {}
    remaining_roots = iter(roots)
    while True:
        name = next(path[next(reversed(path))] if path else remaining_roots, None)
        if name is None:
            if not path:
                return list(done)
            done[path.popitem()[0]] = None
        elif name in path:
            cycle = _cycle(list(path), name)
            mistakes.add(place_of(cycle[0]), f"a cycle: {' -> '.join(cycle)}")
        elif name not in done:
            path[name] = iter(needs(name))


def _cycle(path: list[str], again: str) -> list[str]:
    """Returns the cycle starting from its least name, so that it reads the same wherever it was entered."""
    members = path[path.index(again) :]
    start = members.index(min(members))
    return [*members[start:], *members[: start + 1]]
