"""Projects and columns for the targets to start from, and the check of what they decode."""

from pathlib import Path
from random import Random

import numpy as np

import skewless
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, map_of
from skewless.pipelines.formats.encoding.sections import encode_section, read_sections
from tests.properties.worlds import VALUE_COLUMNS
from tests.support.columns import column_of, random_values

TYPES = VALUE_COLUMNS | {"weights": map_of(STRING, FLOAT64), "names": map_of(INT64, STRING)}
_TESTS = Path(__file__).parents[1]
PROJECTS = [
    (_TESTS / "feature_defs/project.yaml").read_bytes(),
    (_TESTS / "online/service/project.yaml").read_bytes(),
    b"""\
sources:
  a: &a {kind: events, time: {column: t, unit: s}, where: k != 1, columns: {k: int64, v: list<float64>}}
  b: {<<: *a, explode: v, columns: {k: int64, v: float64, at: {type: timestamp, format: "%Y-%j"}}}
groups:
  g: {source: a, key: k, features: {f: {agg: sum, of: v, windows: [1h], step: 1m, cap: 5}}}
scenes:
  s: {request: {k: int64}, features: [f_1h], expect: {samples: [1, 9]}}
""",
]


def plan_of(text: bytes, folder: Path) -> skewless.Plan:
    (folder / "skewless.yaml").write_bytes(text)
    return skewless.load(folder)


def columns(length: int, names=TYPES) -> dict[str, Column]:
    rng = Random(length)
    return {name: column_of(random_values(rng, TYPES[name], length), TYPES[name]) for name in names}


def uncompressed(sections: memoryview) -> bytes:
    """A change to compressed bytes would seldom get past zstd."""
    return b"".join(encode_section(bytes(section), compress=False) for section in read_sections(sections))


def assert_safe(column: Column, length: int) -> None:
    """A kernel trusts all of this, and would read outside the arrays if it were not so."""
    assert len(column) == length
    if column.type.is_fixed:
        assert len(column.values) == length
        return
    assert len(column.offsets) == length + 1 and column.offsets[0] == 0
    assert np.all(column.offsets[1:] >= column.offsets[:-1])
    assert len(column.children) == {"string": 0, "bytes": 0, "list": 1, "map": 2}[column.type.kind]
    assert column.children or len(column.values) == column.offsets[-1]
    for child in column.children:
        assert_safe(child, column.offsets[-1])
