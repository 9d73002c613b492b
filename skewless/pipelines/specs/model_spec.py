"""What a model takes. Samples carry this to the trainer, and the model carries it back to serving."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from skewless.errors import InputError, too_new
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, STRING, DataType, list_of

SPEC_FORMAT = 1
NUMBERS = (BOOL, INT64, FLOAT64)
INPUT_TYPES = {str(type): type for type in (*NUMBERS, *map(list_of, NUMBERS))}

MODEL_SCORE, MODEL_ID = "model_score", "model_id"
MODEL_COLUMNS = {MODEL_SCORE: FLOAT64, MODEL_ID: STRING}
"""The `win` columns that a scene gains by naming a model."""

Part = Literal["dense", "sparse", "lists"]


class Input(NamedTuple):
    """One feature. `ids` is how many values an id feature, or each element of a list of ids, can have."""

    name: str
    type: DataType
    ids: int | None
    fingerprint: str = ""

    @property
    def part(self) -> Part:
        if self.type.kind == "list":
            return "lists"
        return "dense" if self.ids is None else "sparse"


@dataclass(frozen=True)
class ModelSpec:
    """A scene's features as a model takes them, in order, and the labels of its samples.

    `negative_rate` is the share of negatives that the samples kept, or None if their files disagree.
    """

    scene: str
    inputs: tuple[Input, ...]
    labels: tuple[str, ...] = ()
    negative_rate: float | None = 1.0

    @property
    def dense_names(self) -> tuple[str, ...]:
        return input_names(self.inputs, "dense")

    @property
    def sparse_names(self) -> tuple[str, ...]:
        return input_names(self.inputs, "sparse")

    @property
    def list_names(self) -> tuple[str, ...]:
        return input_names(self.inputs, "lists")

    @property
    def vocabulary_sizes(self) -> dict[str, int]:
        """The ids of each id feature run from 0 to one less than this. Null is -1."""
        return {one.name: one.ids for one in self.inputs if one.ids is not None}

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of each feature's whole definition, down to its source."""
        return {one.name: one.fingerprint for one in self.inputs}

    def to_json(self) -> str:
        return json.dumps(spec_document(self), indent=2)

    @staticmethod
    def from_json(text: str | bytes) -> ModelSpec:
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the model spec is not JSON: {error}") from None
        return spec_from_document(document)


def input_names(inputs: Iterable[Input], part: Part) -> tuple[str, ...]:
    return tuple(one.name for one in inputs if one.part == part)


def input_mismatches(wanted: Iterable[Input], offered: ModelSpec) -> Iterator[str]:
    """A phrase for each wanted feature that `offered` does not have with the same meaning."""
    by_name = {one.name: one for one in offered.inputs}
    for one in wanted:
        if one.name not in by_name:
            yield f"{one.name!r} is missing"
        elif one != by_name[one.name]:
            yield f"{one.name!r} has another definition"


def spec_document(spec: ModelSpec) -> dict[str, Any]:
    return {
        "format": SPEC_FORMAT,
        "scene": spec.scene,
        "inputs": [{**one._asdict(), "type": str(one.type), "part": one.part} for one in spec.inputs],
        "labels": list(spec.labels),
        "negative_rate": spec.negative_rate,
    }


def spec_from_document(document: Any) -> ModelSpec:
    try:
        version = document["format"]
        spec = None if version > SPEC_FORMAT else _spec(document)
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the model spec is damaged: {error!r}") from None
    if spec is None:
        raise InputError(too_new("the model spec", version, SPEC_FORMAT))
    return spec


def _spec(document: Any) -> ModelSpec:
    inputs = tuple(
        Input(
            str(one["name"]),
            INPUT_TYPES[one["type"]],
            None if one["ids"] is None else int(one["ids"]),
            str(one["fingerprint"]),
        )
        for one in document["inputs"]
    )
    rate = document["negative_rate"]
    if rate is not None and not 0 < rate <= 1:
        raise ValueError(f"negative_rate is {rate}")
    return ModelSpec(str(document["scene"]), inputs, tuple(map(str, document["labels"])), rate)
