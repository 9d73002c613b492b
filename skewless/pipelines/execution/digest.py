"""Computes digests: the 8-byte hashes that prove that a sample holds the features that were served."""

from collections.abc import Mapping

from skewless.pipelines.columns import Column, Packer, hash_text
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene


class Digester:
    """Computes one scene's digests. A digest is the XXH64 of a row's features, packed in name order."""

    def __init__(self, scene: Scene) -> None:
        self._names = sorted(scene.features)
        self._packer = Packer([scene.features[name] for name in self._names])

    def digests(self, columns: Mapping[str, Column], rows: Ints | None = None) -> Ints:
        """Returns the digest of each of `rows`, or of all rows."""
        return hash_text(self._packer.pack([columns[name] for name in self._names], rows))


def row_digests(scene: Scene, columns: Mapping[str, Column], rows: Ints | None = None) -> Ints:
    """Returns the digests of some rows. Keep a `Digester` instead if you make many calls."""
    return Digester(scene).digests(columns, rows)
