"""The Plan: a project's definitions, checked and frozen. Everything downstream reads this, never YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from skewless.errors import InputError, suggest
from skewless.feature_defs.parsing.schema import Standards
from skewless.pipelines.specs import Group, Scene, Source


@dataclass(frozen=True)
class Location:
    """Where a source's rows are and how its files are written. No part of any fingerprint.

    `paths` are absolute files, folders or globs, or URIs; `written_paths` are the same as the config has
    them, so they stay equal in a copy of the project. A setting left as None is detected.
    """

    paths: tuple[str, ...] = ()
    topic: str | None = None
    decoder: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    max_bad_rows: float = 0.0
    silence: str | None = None
    written_paths: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class About:
    """Where a definition stands, and what its authors say of it. No part of any fingerprint."""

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
    """A derived feature as written. It has a type only within a scene, whose columns it may use.

    `needs` maps each name in `text` to what it stands for; they differ in a feature that `use` rebinds.
    `fitted` has the digest of each fitted transform in `text`, and `versions` that of each user's operator.
    """

    text: str
    needs: Mapping[str, str]
    fitted: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """What `skewless.load` returns. `locations` has an entry for every source that is not a union.

    `about` is keyed by "source", "group", "feature" (stored or derived) or "scene", and then by name.
    `models` has the absolute path of each scene's model, which is no part of any fingerprint.
    """

    fingerprint: str
    sources: Mapping[str, Source]
    locations: Mapping[str, Location]
    groups: Mapping[str, Group]
    features: Mapping[str, Derived]
    scenes: Mapping[str, Scene]
    about: Mapping[str, Mapping[str, About]] = field(default_factory=dict, compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)
    models: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return f"<Plan {self.fingerprint} of scenes {list(self.scenes)}>"

    def scene(self, name: str) -> Scene:
        _check_is_name(name, "scene")
        if name not in self.scenes:
            raise InputError(f"unknown scene {name!r}{suggest(name, self.scenes)}")
        return self.scenes[name]

    @property
    def may_be_silent(self) -> frozenset[str]:
        """The sources that declare `silence: normal`, which samples do not wait for."""
        return frozenset(name for name, location in self.locations.items() if location.silence == "normal")

    def standards(self, kind: str, name: str) -> Standards:
        about = self.about.get(kind, {}).get(name)
        return about.standards if about else Standards()

    def source(self, name: str) -> Source:
        _check_is_name(name, "source")
        if name not in self.sources:
            raise InputError(f"unknown source {name!r}{suggest(name, self.sources)}")
        return self.sources[name]


def checked_plan(plan: object) -> Plan:
    if not isinstance(plan, Plan):
        raise InputError(f"the plan must be what `skewless.load(folder)` returns, not {type(plan).__name__}")
    return plan


def _check_is_name(name: object, what: str) -> None:
    if not isinstance(name, str):
        raise InputError(f"the {what} must be given by its name, not as {type(name).__name__}")
