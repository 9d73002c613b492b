"""Opens a project for a command that reads data, with the paths that its options give."""

import contextlib
import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from skewless.errors import InputError
from skewless.feature_defs.compiler import load
from skewless.feature_defs.plan import DeclaredPath, Plan
from skewless.files import Place
from skewless.offline.io.table_folders import is_in_catalog
from skewless.offline.lookup import History, time_spelling
from skewless.pipelines.intake import loose_name
from skewless.pipelines.specs import TimeColumn, set_fields

_Path = TypeVar("_Path", bound=Path | str)


@dataclass(frozen=True)
class Project:
    folder: Path
    plan: Plan
    history: History

    @staticmethod
    def open(
        folder: Path,
        data: Path | None,
        sources: Mapping[str, Sequence[str]],
        beside: Path | str,
        plan: Plan | None = None,
        repeats_within_ms: int | None = None,
    ) -> "Project":
        """Loads the project. Bad rows go to a quarantine folder next to `beside`.

        A table in a catalog has nothing next to it, so its quarantine is in the current folder.
        """
        plan = plan or load(folder)
        if data is not None:
            plan = _with_data_folder(plan, folder / "data", data)
        plan = _with_paths(plan, sources)
        place = Place.of(beside)
        place = Place(place.name) if is_in_catalog(place) else place
        quarantine = (place if place.root else Place(os.path.abspath(place.path))).beside(".quarantine")
        return Project(
            folder, plan, History(plan, quarantine=quarantine, repeats_within_ms=repeats_within_ms)
        )

    def check_output(self, out: Place | Path | str, *others: Path | str | None) -> None:
        """Refuses, before any work, an output that has no place, or would replace an input or become one."""
        out = Place.of(out)
        target = Path(out.absolute.path or "/")
        if not out.root:
            home = next(parent for parent in (*target.parents, target) if parent.exists())
            if not target.exists() and not (home.is_dir() and os.access(home, os.W_OK)):
                raise InputError(f"cannot write {out}: {home} is not a folder that you may write in")
            if self.folder.resolve().is_relative_to(target) or target.suffix in (".yaml", ".yml"):
                raise InputError(f"{out}: the output would overwrite the project's definitions; name another")
        paths = [path for location in self.plan.locations.values() for path in location.paths]
        for path in [*paths, *(str(other) for other in others if other is not None)]:
            with contextlib.suppress(InputError):  # A path that is no place is refused by whoever reads it.
                place = Place.of(path)
                if place.root == out.root and _overlaps(target, Path(place.absolute.path or "/")):
                    break
        else:
            return
        raise InputError(f"{out}: the output would overwrite or mix with the input {place}; name another")

    def time_of(self, rows: Path | str | None, column: str) -> TimeColumn:
        """Returns how to read the times of `rows`. In a source's own file, they are read as it declares."""
        for name in self._sources_at(rows) if rows else ():
            if (time := self.plan.source(name).time) and loose_name(time.column) == loose_name(column):
                return replace(time, column=column)
        return time_spelling(column)

    def as_declared(self, path: _Path) -> _Path | str:
        """Returns the path so that a source's own file is read with its `names`, `delimiter` and so on."""
        for location in map(self.plan.locations.__getitem__, self._sources_at(path)):
            if set_fields(location).keys() & {"encoding", "delimiter", "escape", "header", "names"}:
                declared = DeclaredPath(path)
                declared.location = location
                return declared
        return path

    def _sources_at(self, given: Path | str) -> list[str]:
        path = Path(given if "://" in str(given) else os.path.abspath(given))
        locations = self.plan.locations.items()
        return [name for name, one in locations if any(_overlaps(path, Path(own)) for own in one.paths)]

    def health(self, warnings: Iterable[str] = ()) -> dict[str, Any]:
        """Returns the end of a command's summary: bad rows by source, and every warning once."""
        every = [*self.plan.warnings, *self.history.warnings, *warnings]
        return {"bad_rows": dict(self.history.bad_rows), "warnings": list(dict.fromkeys(every))}


def _overlaps(target: Path, pattern: Path) -> bool:
    """Whether `target` is, holds or lies within something that the path or glob names."""
    if pattern.is_relative_to(target) or target.is_relative_to(pattern):
        return True
    if "**" in pattern.parts:
        return fnmatchcase(str(target), str(pattern).replace(f"**{os.sep}", "*"))
    return glob.has_magic(str(pattern)) and any(
        path.match(str(pattern)) for path in [target, *target.parents]
    )


def _with_data_folder(plan: Plan, old: Path, new: Path) -> Plan:
    old_path, new_path = os.path.abspath(old), os.path.abspath(new)
    # In a path that is a glob, the folders' own names are escaped.
    moves = {glob.escape(old_path): glob.escape(new_path), old_path: new_path}

    def moved(path: str) -> str:
        found = (
            after + path[len(before) :]
            for before, after in moves.items()
            if Path(path).is_relative_to(before)
        )
        return next(found, path)

    paths = {name: tuple(map(moved, location.paths)) for name, location in plan.locations.items()}
    if old_path != new_path and all(paths[name] == plan.locations[name].paths for name in paths):
        raise InputError(f"--data has no effect: no source has a path under {old}; use --source NAME=PATH")
    return _with_paths(plan, paths, is_moved=True)


def _with_paths(plan: Plan, paths: Mapping[str, Sequence[str]], *, is_moved: bool = False) -> Plan:
    """Gives sources other paths. Only a table that `is_moved` is still read at its declared version."""
    locations = dict(plan.locations)
    for name, given in paths.items():
        if members := plan.source(name).members:
            names = ", ".join(member.name for member in members)
            raise InputError(f"source {name!r} is a union; give a path to each of its members: {names}")
        absolute = tuple(
            path if "://" in path else os.path.abspath(os.path.expanduser(path)) for path in given
        )
        location = locations[name]
        locations[name] = replace(location, paths=absolute) if is_moved else location.at(*absolute)
    return replace(plan, locations=locations)
