"""The compiler's table of every feature by name, stored or derived, from which the scenes then pick."""

from dataclasses import dataclass, field

from skewless.feature_defs.expressions import Syntax
from skewless.feature_defs.parsing import ConfigEntry, ConfigPlace, Mistakes, Namespace
from skewless.feature_defs.parsing.schema import Standards, tolerances_of
from skewless.feature_defs.plan import About, Derived
from skewless.pipelines.specs import REQUEST_TIME, Group, Stage

MAX_FEATURES = 100_000


@dataclass(frozen=True)
class CheckedGroup:
    """A compiled group. `stage` is the stage that its definition asks for, if any.

    `names` lists all of its features, including those that have a mistake.
    """

    group: Group
    stage: Stage | None
    key_place: ConfigPlace
    names: tuple[str, ...]

    @property
    def needs(self) -> tuple[str, ...]:
        return self.group.bindings


@dataclass(frozen=True)
class CheckedDerived:
    """A derived feature that is parsed but not yet typed, since its type depends on the scene."""

    derived: Derived
    syntax: Syntax
    place: ConfigPlace

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.derived.needs.values())


@dataclass
class FeatureCatalog:
    """Holds a project's features and groups by name. In `features`, a stored feature maps to its group."""

    features: Namespace[CheckedGroup | CheckedDerived]
    groups: Namespace[CheckedGroup]
    places: dict[str, ConfigPlace] = field(default_factory=dict)
    about: dict[str, About] = field(default_factory=dict)

    def reserve_name(self, name: str, place: ConfigPlace, about: About, mistakes: Mistakes) -> bool:
        """Reserves a name for a feature. Reports a mistake and returns False if the name is taken."""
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
        """Stops unknown names with this prefix from being reported, as their definition could not be read."""
        self.features.unread_prefixes += (prefix,)


def about_of(entry: ConfigEntry, parent: About | None = None) -> About:
    """Returns an entry's owner, tags and so on. What it lacks comes from `parent`, except the description."""
    return About(
        entry.place.file,
        entry.place.line,
        entry.get("owner", parent.owner if parent else None),
        entry.get("description"),
        tuple(entry.get("tags", parent.tags if parent else ())),
        tolerances_of(entry, parent.standards if parent else Standards()),
        entry.get("deprecated", parent.deprecated if parent else None),
    )
