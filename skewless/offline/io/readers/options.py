"""What every reader is told."""

from collections.abc import Collection
from typing import NamedTuple

from skewless.feature_defs.plan import Location
from skewless.offline.io.readers.text_files import LineRun
from skewless.pipelines.intake import loose_name, roots_of


class ReadOptions(NamedTuple):
    """A source's settings for its files, and the dotted `paths` of the fields that it uses.

    A reader may skip the other fields, unless `everything` is set. With `lines`, it reads only those.
    """

    location: Location
    paths: Collection[str]
    everything: bool
    lines: LineRun | None = None

    @property
    def roots(self) -> set[str]:
        """The names of the columns that the paths may lie in."""
        return {root for path in self.paths for root in roots_of(path)}

    @property
    def wanted(self) -> set[str] | None:
        """The names of the columns that have to be read, or None for all."""
        return None if self.everything else self.roots

    def columns(self, names: list[str]) -> list[str] | None:
        """Returns those of a file's columns that have to be read, or None for all."""
        return wanted_columns(names, self.wanted)


def wanted_columns(names: list[str], wanted: Collection[str] | None) -> list[str] | None:
    """Returns the names that match a wanted one, whatever their letter case and spacing. None wants all."""
    loose = set(map(loose_name, wanted or ()))
    return None if wanted is None else [name for name in names if loose_name(name) in loose]
