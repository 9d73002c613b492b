"""The form in which the compiler gets the YAML: parsed values that remember where they were written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from skewless.feature_defs.parsing.mistakes import AlreadyReported, ConfigPlace


@dataclass
class ConfigEntry:
    """A YAML mapping or list that has been read against the schema.

    `values` holds the parsed values, by key for a mapping and by each item's text for a list. `places` holds
    where each was written. A key whose value has a mistake has a place but no value.
    """

    place: ConfigPlace
    places: dict[str, ConfigPlace] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, key: str) -> bool:
        return key in self.places

    def __getitem__(self, key: str) -> Any:
        """Returns a value that the caller cannot do without. Raises `AlreadyReported` if there is none."""
        if key not in self.values:
            raise AlreadyReported
        return self.values[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def part(self, key: str) -> ConfigEntry:
        """Returns the mapping or list under `key`, or an empty entry if that is absent or has a mistake."""
        return self.values[key] if key in self.values else ConfigEntry(self.place_of(key))

    def is_broken(self, key: str) -> bool:
        """Returns whether the key was written, but its value has a mistake."""
        return key in self.places and key not in self.values

    def place_of(self, key: str) -> ConfigPlace:
        """Returns where the key was written, or where this entry was if it lacks the key."""
        return self.places.get(key, self.place)
