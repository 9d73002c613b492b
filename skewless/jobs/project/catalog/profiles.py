"""Profiles each feature from samples: how often it has a value, and how its values are distributed."""

from collections.abc import Sequence
from dataclasses import dataclass

from skewless.consistency.differences import HistogramBins, read_typed
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.pipelines.columns import Column


@dataclass(frozen=True)
class FeatureProfile:
    """`coverage` is the share of rows that are not null. `bins` is a histogram without its empty bins."""

    rows: int
    coverage: float
    bins: list[tuple[str, int]]


def profiles_of(plan: Plan, paths: Sequence[str]) -> dict[str, FeatureProfile]:
    """Profiles each feature that some scene lists and that the samples have rows of."""
    types = {name: type for scene in plan.scenes.values() for name, type in scene.features.items()}
    parts: dict[str, list[Column]] = {}
    for path in paths:
        if not (columns := read_typed(path, types)):
            raise InputError(f"{path} has no column that is a feature of one of the project's scenes")
        for name, column in columns.items():
            parts.setdefault(name, []).append(column)
    return {name: _profile(whole) for name in parts if len(whole := Column.concat(parts[name]))}


def _profile(column: Column) -> FeatureProfile:
    bins = HistogramBins.of(column)
    counts = zip(bins.labels, bins.counts(column).tolist(), strict=True)
    return FeatureProfile(len(column), float(column.valid.mean()), [(label, n) for label, n in counts if n])
