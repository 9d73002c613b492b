"""Imports the modules that hold users' operators, and finds an operator again from its record in a plan."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import ModuleType

from skewless.errors import OperatorError, SkewlessError
from skewless.pipelines.operators.framework.registry import Overload
from skewless.pipelines.operators.framework.user_functions import MARK, UserFunction, describe_failure
from skewless.pipelines.specs import Origin, fingerprint

_LOCK = threading.RLock()
# Keyed by name, origin and folder. Saved plans hold no folder, so the folder None has the latest import.
_IMPORTED: dict[tuple[str, Origin, str | None], Overload] = {}
_SUPPLIERS: list[Callable[[], object]] = []


def import_operators(module: str, folder: str | None) -> list[Overload]:
    """Imports the module as `run_module` does, and returns every version of every operator in it."""
    with _LOCK:
        values = vars(run_module(module, folder)).values()
        marks = (getattr(value, "__dict__", {}).get(MARK) for value in values)
        declared = {id(mark): mark for mark in marks if isinstance(mark, UserFunction)}
        overloads = [_overload(function, module, folder) for function in declared.values()]
        for overload in overloads:
            assert overload.origin is not None
            for place in (folder, None):
                _IMPORTED[overload.name, overload.origin, place] = overload
        return overloads


@contextmanager
def supplying_operators(load_project: Callable[[], object]) -> Iterator[None]:
    """Within the block, `find_operator` calls `load_project` before it reports an operator as missing."""
    _SUPPLIERS.append(load_project)
    try:
        yield
    finally:
        _SUPPLIERS.remove(load_project)


def find_operator(name: str, origin: Origin) -> Overload:
    """Returns the exact version that a plan was compiled with. Raises `OperatorError` if it is not found."""
    key, cause = (name, origin, origin.folder), f"module {origin.module!r} does not have it"
    for load_project in () if key in _IMPORTED else tuple(_SUPPLIERS):
        with suppress(SkewlessError):
            load_project()
    if key not in _IMPORTED:
        try:
            import_operators(origin.module, origin.folder)
        except OperatorError as error:
            cause = str(error)
    if key not in _IMPORTED:
        raise OperatorError(
            f"the plan needs version {origin.version} of the operator {name}{origin.signature}, but {cause}. "
            "Keep that version in a module that the project names; on a worker, put it on Python's path"
        )
    return _IMPORTED[key]


def _overload(declared: UserFunction, module: str, folder: str | None) -> Overload:
    overload = Overload(declared.name, declared.signature, declared.function, declared.run, {}, {})
    origin = Origin(declared.version, declared.signature.text, module, folder)
    return replace(overload, handles_null=declared.handles_null, origin=origin)


def run_module(module: str, folder: str | None) -> ModuleType:
    """Imports a module from `folder` if it is there, or else from Python's path. Raises `OperatorError`."""
    path = os.path.join(folder or "", *module.split("."))
    try:
        if folder and (os.path.isfile(f"{path}.py") or os.path.isfile(os.path.join(path, "__init__.py"))):
            return _run_from(folder, module)
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            where = f"{path}.py or " if folder else ""
            raise OperatorError(f"there is no {where}module {module!r} on Python's path") from None
        raise OperatorError(
            f"module {module!r} cannot be imported: {describe_failure(error, folder)}"
        ) from error


def _run_from(folder: str, module: str) -> ModuleType:
    """Imports the module afresh, in a package for this folder, so two projects may each have an `ops.py`."""
    package = ModuleType(f"_skewless_project_{fingerprint(folder)}")
    package.__path__ = [folder]
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == package.__name__]:
        del sys.modules[name]
    sys.modules[package.__name__] = package
    importlib.invalidate_caches()
    # Cached bytecode would hide an edit made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(f"{package.__name__}.{module}")
    finally:
        sys.dont_write_bytecode = before
