"""The Plan: a project's definitions, checked and frozen. Everything downstream reads this, never YAML.

Saved plans contain these class and field names, so they must not be renamed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from skewless.errors import InputError, suggest
from skewless.feature_defs.parsing.schema import Standards
from skewless.pipelines.specs import Group, Scene, Source


@dataclass(frozen=True)
class DatabaseRows:
    """Names a `table` or a `query` in a database. It holds no secret, only the names of variables.

    `address` is None for a database in a file, which is the location's path.
    """

    address: str | None = None
    table: str | None = None
    query: str | None = None
    driver: str | None = None
    options: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        parts = (self.table or self.query, self.address, self.driver, *map("=".join, self.options))
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Location:
    """Says where a source's rows are, and how its files are written. It is not fingerprinted.

    `paths` are absolute files, folders or globs, or URIs. `written_paths` are the paths as the YAML has them,
    which stay the same in a copy of the project. A setting that is None is detected from the files.
    """

    paths: tuple[str, ...] = ()
    topic: str | None = None
    decoder: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    escape: str | None = None
    header: bool | None = None
    names: tuple[str, ...] = ()
    decimal: str | None = None
    max_bad_rows: float = 0.0
    max_shrink: float = 0.5
    is_changelog: bool = False
    silence: str | None = None
    written_paths: tuple[str, ...] = field(default=(), compare=False)
    version: str | None = None
    """The version, snapshot id, tag or branch at which a lake table is read."""
    as_of_ms: int | None = None
    """The time as of which a lake table is read."""
    database: DatabaseRows | None = None

    def at(self, *paths: str) -> "Location":
        """Returns the same settings for other paths. A version or a database belongs to the old ones."""
        settings = next((path.location for path in paths if isinstance(path, DeclaredPath)), self)
        return replace(settings, paths=tuple(map(str, paths)), version=None, as_of_ms=None, database=None)


class DeclaredPath(str):
    """A path among a source's files. `Location.at` takes the settings of that source's `location` for it."""

    location: Location


@dataclass(frozen=True)
class About:
    """Holds where a definition was written, and its owner, tags and tolerances. It is not fingerprinted."""

    file: str
    line: int
    owner: str | None = None
    description: str | None = None
    tags: tuple[str, ...] = ()
    standards: Standards = field(default_factory=Standards)
    deprecated: str | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Derived:
    """A derived feature as it was written. It has a type only within a scene, whose columns it may use.

    Attributes:
        text: The expression.
        needs: Maps each name in `text` to what it refers to. The two differ only in a copy made by `use`.
        fitted: The digest of each fitted transform that it uses.
        versions: The version of each user's operator that it calls.
    """

    text: str
    needs: Mapping[str, str]
    fitted: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """A project's definitions, compiled, checked and frozen.

    Get one from `skewless.load`, and pass it to `backfill`, `Online` or `Spark`. It never changes, so threads
    may share it. Only the two attributes below are public, and the rest may change in any release.

    Attributes:
        fingerprint: A hash of the sources, groups and scenes, as 16 hex digits. It ignores comments, owners,
            descriptions, paths, and how the definitions are split into files.
        warnings: Messages about things that are allowed but probably not meant.

    >>> import pathlib
    >>> plan = skewless.load(".")
    >>> len(plan.fingerprint), plan.warnings
    (16, ())
    >>> _ = pathlib.Path("skewless.yaml").rename("renamed.yaml")
    >>> skewless.load(".").fingerprint == plan.fingerprint
    True
    """

    fingerprint: str
    sources: Mapping[str, Source]
    locations: Mapping[str, Location]
    """The location of every source that is not a union."""
    groups: Mapping[str, Group]
    features: Mapping[str, Derived]
    scenes: Mapping[str, Scene]
    about: Mapping[str, Mapping[str, About]] = field(default_factory=dict, compare=False)
    """Keyed by "source", "group", "feature" (stored or derived) or "scene", and then by name."""
    warnings: tuple[str, ...] = field(default=(), compare=False)
    models: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The absolute path of each scene's model."""

    def __repr__(self) -> str:
        return f"<Plan {self.fingerprint} of scenes {list(self.scenes)}>"

    def scene(self, name: str) -> Scene:
        """Returns the scene of that name. Raises `InputError` if there is none."""
        _check_is_name(name, "scene")
        if name not in self.scenes:
            raise InputError(f"unknown scene {name!r}{suggest(name, self.scenes)}")
        return self.scenes[name]

    @property
    def may_be_silent(self) -> frozenset[str]:
        """The sources that declare `silence: normal`, which samples do not wait for."""
        return frozenset(name for name, location in self.locations.items() if location.silence == "normal")

    def standards(self, kind: str, name: str) -> Standards:
        """Returns the tolerances and expectations of one definition. `kind` is as in `about`."""
        about = self.about.get(kind, {}).get(name)
        return about.standards if about else Standards()

    def source(self, name: str) -> Source:
        """Returns the source of that name. Raises `InputError` if there is none."""
        _check_is_name(name, "source")
        if name not in self.sources:
            raise InputError(f"unknown source {name!r}{suggest(name, self.sources)}")
        return self.sources[name]


def checked_plan(plan: object) -> Plan:
    """Returns a user's argument if it is a Plan, and otherwise raises `InputError`."""
    if not isinstance(plan, Plan):
        raise InputError(f"the plan must be what `skewless.load(folder)` returns, not {type(plan).__name__}")
    return plan


def _check_is_name(name: object, what: str) -> None:
    if not isinstance(name, str):
        raise InputError(f"the {what} must be given by its name, not as {type(name).__name__}")
