"""The 8 bytes by which a sample proves that it holds what was served."""

from collections.abc import Mapping

from skewless.pipelines.column import Column
from skewless.pipelines.hashing import hash_text
from skewless.pipelines.kernel import Ints
from skewless.pipelines.packing import pack
from skewless.pipelines.specs import Scene


def row_digests(scene: Scene, columns: Mapping[str, Column], rows: Ints | None = None) -> Ints:
    """XXH64 of each packed row of the scene's features, taken in the order of their names."""
    return hash_text(pack([columns[name] for name in sorted(scene.features)], rows))
