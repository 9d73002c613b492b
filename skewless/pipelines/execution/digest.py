"""The 8 bytes by which a sample proves that it holds what was served."""

from collections.abc import Mapping

from skewless.pipelines.columns import Column, Packer, hash_text
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene


class Digester:
    """A row's digest is XXH64 of the scene's features, packed in the order of their names."""

    def __init__(self, scene: Scene) -> None:
        self._names = sorted(scene.features)
        self._packer = Packer([scene.features[name] for name in self._names])

    def digests(self, columns: Mapping[str, Column], rows: Ints | None = None) -> Ints:
        return hash_text(self._packer.pack([columns[name] for name in self._names], rows))


def row_digests(scene: Scene, columns: Mapping[str, Column], rows: Ints | None = None) -> Ints:
    return Digester(scene).digests(columns, rows)
