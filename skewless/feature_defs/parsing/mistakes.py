"""Collects every mistake in a project, and keeps one mistake from being reported many times over.

A check raises `InputError` or `SignatureError`. The `Mistakes.at` block around it records the error with its
file and line, and compiling goes on. A definition that could not be built is kept as None, and any check that
needs it gives up silently by raising `AlreadyReported`.

>>> mistakes = Mistakes()
>>> with mistakes.at(ConfigPlace("shop.yaml", 3, "groups.sales.source")):
...     Namespace("source", {"clicks": 1})["click"]
>>> try:
...     mistakes.raise_if_any()
... except DefinitionError as error:
...     print(error)
shop.yaml:3: groups.sales.source: unknown source 'click'; did you mean 'clicks'?
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from skewless.errors import DefinitionError, InputError, Mistake, SignatureError, suggest

MAX_MISTAKES = 200
_MAX_MESSAGE_CHARS = 600

T = TypeVar("T")


@dataclass(frozen=True)
class ConfigPlace:
    """Where a value was written. `keys` is its path in the file, such as `groups.item_exposure.source`."""

    file: str
    line: int
    keys: str = ""

    def child(self, key: str, line: int) -> "ConfigPlace":
        return ConfigPlace(self.file, line, f"{self.keys}.{key}" if self.keys else key)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class AlreadyReported(Exception):
    """Raised to abandon a check because of a mistake that is reported elsewhere."""


class Mistakes:
    """Collects mistakes, so that one run can report all of them."""

    def __init__(self) -> None:
        self._found: set[Mistake] = set()

    def add(self, place: ConfigPlace, message: str) -> None:
        if len(self._found) == MAX_MISTAKES:
            self.stop(place, f"stopped here, after {MAX_MISTAKES} mistakes")
        self._found.add(_mistake(place, message))

    def stop(self, place: ConfigPlace, message: str) -> None:
        """Raises `DefinitionError` at once, with this mistake and all those found so far."""
        raise DefinitionError([*self._found, _mistake(place, message)])

    @contextmanager
    def at(self, place: ConfigPlace) -> Iterator[None]:
        """Runs one check. If it fails, the mistake is recorded and the code after the block goes on."""
        try:
            yield
        except AlreadyReported:
            pass
        except (InputError, SignatureError) as error:
            self.add(place, str(error))

    def raise_if_any(self) -> None:
        if self._found:
            raise DefinitionError(self._found)


def _mistake(place: ConfigPlace, message: str) -> Mistake:
    text = f"{place.keys}: {message}" if place.keys else message
    if len(text) > _MAX_MESSAGE_CHARS:
        text = f"{text[: _MAX_MESSAGE_CHARS // 2]} ... {text[-_MAX_MESSAGE_CHARS // 2 :]}"
    return Mistake(place.file, place.line, text)


@dataclass
class Namespace(Generic[T]):
    """A symbol table. Looking up an unknown name raises an error that suggests the nearest spelling.

    Attributes:
        what: What messages call these names, such as "source".
        values: What each name stands for, or None if its definition has a mistake.
        unread_prefixes: A name with one of these prefixes may be defined in something that could not be read,
            and so is not reported as unknown.
        hints: Advice for particular unknown names, which is given in place of a spelling.
        within: What messages say that the names belong to, such as "scene 'feed'".
    """

    what: str
    values: dict[str, T | None] = field(default_factory=dict)
    unread_prefixes: tuple[str, ...] = ()
    hints: dict[str, str] = field(default_factory=dict)
    within: str | None = None

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> T:
        if (value := self.values.get(name)) is not None:
            return value
        if name in self.values or name.startswith(self.unread_prefixes):
            raise AlreadyReported
        advice = f"; {self.hints[name]}" if name in self.hints else suggest(name, self.values)
        where = f" in {self.within}" if self.within else ""
        raise InputError(f"unknown {self.what} {name!r}{where}{advice}")

    def pick(self, places: Mapping[str, ConfigPlace], mistakes: Mistakes) -> dict[str, T]:
        """Looks up all the names. Reports every unknown one, and only then raises `AlreadyReported`."""
        picked = {}
        for name, place in places.items():
            with mistakes.at(place):
                picked[name] = self[name]
        if len(picked) < len(places):
            raise AlreadyReported
        return picked

    def valid(self) -> dict[str, T]:
        """Returns the definitions that have no mistake."""
        return {name: value for name, value in self.values.items() if value is not None}
