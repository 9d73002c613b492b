"""Finds the operators that a project adds, in the modules that it names and in installed entry points."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from skewless.errors import InputError, OperatorError, SignatureError, suggest
from skewless.feature_defs.parsing import AlreadyReported, ConfigEntry, Mistakes
from skewless.pipelines.operators.framework import OPERATORS, Overload, import_operators

ENTRY_POINTS = "skewless.operators"


class _ProjectOperators:
    """Holds every version of a project's operators. `is_complete` is false if a module failed to import."""

    def __init__(self) -> None:
        self._versions: dict[str, dict[int, Overload]] = {}
        self.is_complete = True

    def add(self, module: str, folder: str | None, only: str | None = None) -> None:
        try:
            overloads = [found for found in import_operators(module, folder) if only in (None, found.name)]
        except OperatorError as error:
            raise InputError(str(error)) from error
        if not overloads:
            which = f"operator {only!r}" if only else "function marked with @skewless.operator"
            raise InputError(f"module {module!r} has no {which}")
        for overload in overloads:
            assert overload.origin is not None
            first = self._versions.setdefault(overload.name, {}).setdefault(overload.origin.version, overload)
            if _code(first) != _code(overload):
                raise InputError(f"version {overload.origin.version} of {overload.name!r} is defined twice")

    def newest(self, name: str) -> Overload:
        if name not in self._versions:
            # Entry points load only here, so that no package's code runs unless an expression calls it.
            from importlib.metadata import entry_points

            for point in entry_points(group=ENTRY_POINTS, name=name):
                self.add(point.module, None, only=name)
        if name in self._versions:
            return self._versions[name][max(self._versions[name])]
        if not self.is_complete:
            raise AlreadyReported
        raise SignatureError(f"unknown function {name!r}{suggest(name, [*OPERATORS, *self._versions])}")


_CURRENT: ContextVar[_ProjectOperators | None] = ContextVar("project_operators", default=None)


@contextmanager
def project_operators(modules: ConfigEntry, folder: Path, mistakes: Mistakes) -> Iterator[None]:
    """Within the block, and on this thread alone, expressions may call the operators of these modules."""
    operators, added = _ProjectOperators(), 0
    for module, place in modules.places.items():
        with mistakes.at(place):
            operators.add(modules[module], os.path.abspath(folder))
            added += 1
    operators.is_complete = added == len(modules)
    token = _CURRENT.set(operators)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def user_operator(name: str) -> Overload | None:
    """Returns the newest version of the project's operator of that name, or None if it is built in."""
    operators = _CURRENT.get()
    return None if name in OPERATORS or operators is None else operators.newest(name)


def _code(overload: Overload) -> object:
    """Identifies an operator's code, so that a function imported by two modules does not count as two."""
    return getattr(overload.function, "__code__", overload.function)
