"""Every feature of a project by name, stored or derived, before any scene picks from them."""

from dataclasses import dataclass, field

from skewless.feature_defs.expressions import Syntax
from skewless.feature_defs.parsing import ConfigPlace, Mistakes, Namespace
from skewless.feature_defs.parsing.schema import ConfigEntry, Standards, tolerances_of
from skewless.feature_defs.plan import About, Derived
from skewless.pipelines.specs import REQUEST_TIME, Group, Stage

MAX_FEATURES = 100_000


@dataclass(frozen=True)
class CheckedGroup:
    """`names` has the features that have a mistake too. `stage` is the one that the group asks for."""

    group: Group
    stage: Stage | None
    key_place: ConfigPlace
    names: tuple[str, ...]

    @property
    def needs(self) -> tuple[str, ...]:
        return self.group.bindings


@dataclass(frozen=True)
class CheckedDerived:
    derived: Derived
    syntax: Syntax
    place: ConfigPlace

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.derived.needs.values())


@dataclass
class FeatureCatalog:
    """In `features`, a stored feature stands for its group."""

    features: Namespace[CheckedGroup | CheckedDerived]
    groups: Namespace[CheckedGroup]
    places: dict[str, ConfigPlace] = field(default_factory=dict)
    about: dict[str, About] = field(default_factory=dict)

    def reserve_name(self, name: str, place: ConfigPlace, about: About, mistakes: Mistakes) -> bool:
        """Takes the name for a feature that is yet to be compiled. False if it is not to be had."""
        if len(self.places) == MAX_FEATURES:
            mistakes.stop(place, f"the project passes the limit of {MAX_FEATURES:,} features")
        if name == REQUEST_TIME:
            mistakes.add(place, f"{name!r} is the request's time, so no feature can have that name")
            return False
        if name in self.places:
            first, second = sorted((self.places[name], place), key=lambda at: (at.file, at.line))
            mistakes.add(second, f"the feature {name!r} is defined twice; also at {first}")
            return False
        self.features.values[name], self.places[name], self.about[name] = None, place, about
        return True

    def mark_unreadable(self, prefix: str) -> None:
        """Names that start with `prefix` may be defined in something that could not be read."""
        self.features.unread_prefixes += (prefix,)


def about_of(entry: ConfigEntry, parent: About | None = None) -> About:
    """All but the description carries over from `parent`, unless the entry has its own."""
    return About(
        entry.place.file,
        entry.place.line,
        entry.get("owner", parent.owner if parent else None),
        entry.get("description"),
        tuple(entry.get("tags", parent.tags if parent else ())),
        tolerances_of(entry, parent.standards if parent else Standards()),
        entry.get("deprecated", parent.deprecated if parent else None),
    )
