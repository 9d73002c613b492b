"""Builds the `tensors` layout: the model's input, in which values that all candidates share are sent once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skewless.pipelines.columns import Column
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.specs import Scene, varying_by_candidate


class SplitTensors:
    """Splits a scene's tensors in two: `request`, of one row, and `candidates`. The plan fixes the split."""

    def __init__(self, scene: Scene) -> None:
        varying = varying_by_candidate(scene)
        self.whole = TensorLayout(scene)
        self.parts = {
            "request": _layout(scene, set(scene.features) - varying),
            "candidates": _layout(scene, varying),
        }
        self._places = {
            name: (
                _places(part.dense_names, self.whole.dense_names),
                _places(part.sparse_names, self.whole.sparse_names),
            )
            for name, part in self.parts.items()
        }

    def build(self, columns: Mapping[str, Column], length: int) -> dict[str, Any]:
        """Returns both parts. Each matrix is flat, with the places of its columns in the whole matrix."""
        tensors: dict[str, Any] = {
            "dense_names": self.whole.dense_names,
            "sparse_names": self.whole.sparse_names,
        }
        for (name, part), rows in zip(self.parts.items(), (1, length), strict=True):
            dense_places, sparse_places = self._places[name]
            tensors[name] = {
                "rows": rows,
                "dense": {"columns": dense_places, "values": part.dense(columns, rows).ravel()},
                "sparse": {"columns": sparse_places, "values": part.sparse(columns, rows).ravel()},
                "lists": {name: ragged._asdict() for name, ragged in part.lists(columns, rows).items()},
            }
        return tensors


def _layout(scene: Scene, names: set[str]) -> TensorLayout:
    return TensorLayout(replace(scene, features={n: t for n, t in scene.features.items() if n in names}))


def _places(names: tuple[str, ...], among: tuple[str, ...]) -> np.ndarray:
    return np.array([among.index(name) for name in names], np.int64)
