"""Describes a model's inputs. Samples carry this to the trainer, and the model carries it back to serving."""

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
    """One feature that a model takes.

    For an id feature, or a list of ids, `ids` is the number of distinct ids. Otherwise it is None.
    """

    name: str
    type: DataType
    ids: int | None
    fingerprint: str = ""

    @property
    def part(self) -> Part:
        """Which of the model's tensors holds the feature."""
        if self.type.kind == "list":
            return "lists"
        return "dense" if self.ids is None else "sparse"


@dataclass(frozen=True)
class ModelSpec:
    """Describes a scene's features as a model takes them, and the labels of its samples.

    You get one from `Feed.spec`. Size the model's layers and embedding tables from it, and pass it to
    `save_model`, so that serving can check that the features have not changed since training.

    Attributes:
        scene: The scene's name.
        inputs: The features that a model can take, in the scene's order. Each has a `name`, a `type`, a
            number of `ids` and a `fingerprint`. Text, timestamps and maps are left out.
        labels: The names of the labels that are numbers.
        negative_rate: The share of negatives that the samples kept, or None if their files disagree.

    >>> spec = skewless.Feed("samples.parquet").spec
    >>> spec.scene, spec.labels, spec.negative_rate
    ('feed', ('clicked',), 1.0)
    >>> spec.dense_names
    ('item_ctr', 'item_shows_1h', 'seen_before')
    >>> spec.vocabulary_sizes
    {'price_bucket': 4, 'device_x_category': 1000003}
    """

    scene: str
    inputs: tuple[Input, ...]
    labels: tuple[str, ...] = ()
    negative_rate: float | None = 1.0

    @property
    def dense_names(self) -> tuple[str, ...]:
        """The features that are plain numbers, in the order of the dense matrix's columns."""
        return input_names(self.inputs, "dense")

    @property
    def sparse_names(self) -> tuple[str, ...]:
        """The id features, in the order of the sparse matrix's columns."""
        return input_names(self.inputs, "sparse")

    @property
    def list_names(self) -> tuple[str, ...]:
        """The features that are lists, each of which becomes a ragged tensor."""
        return input_names(self.inputs, "lists")

    @property
    def vocabulary_sizes(self) -> dict[str, int]:
        """The number of ids of each id feature. Ids run from 0 to one less than that, and null is -1."""
        return {one.name: one.ids for one in self.inputs if one.ids is not None}

    @property
    def fingerprints(self) -> dict[str, str]:
        """A hash of each feature's whole definition, down to its source."""
        return {one.name: one.fingerprint for one in self.inputs}

    def to_json(self) -> str:
        """Returns the spec as JSON text, which `from_json` reads back.

        >>> print(skewless.Feed("samples.parquet").spec.to_json())
        { "format": 1, "scene": "feed", "inputs": [ { "name": "item_ctr", ...
        """
        return json.dumps(spec_document(self), indent=2)

    @staticmethod
    def from_json(text: str | bytes) -> ModelSpec:
        """Reads a spec that `to_json` wrote.

        Args:
            text: The JSON, as text or bytes.

        Returns:
            The spec.

        Raises:
            InputError: The text is not JSON, is not a model spec, or comes from a newer release.

        >>> spec = skewless.Feed("samples.parquet").spec
        >>> skewless.ModelSpec.from_json(spec.to_json()) == spec
        True
        """
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the model spec is not JSON: {error}") from None
        return spec_from_document(document)


def input_names(inputs: Iterable[Input], part: Part) -> tuple[str, ...]:
    return tuple(one.name for one in inputs if one.part == part)


def input_mismatches(wanted: Iterable[Input], offered: ModelSpec) -> Iterator[str]:
    """Yields a message for each wanted feature that `offered` lacks or defines differently."""
    by_name = {one.name: one for one in offered.inputs}
    for one in wanted:
        if one.name not in by_name:
            yield f"{one.name!r} is missing"
        elif one != by_name[one.name]:
            yield f"{one.name!r} has another definition"


def spec_document(spec: ModelSpec) -> dict[str, Any]:
    """Returns the spec as plain values, ready for JSON."""
    return {
        "format": SPEC_FORMAT,
        "scene": spec.scene,
        "inputs": [{**one._asdict(), "type": str(one.type), "part": one.part} for one in spec.inputs],
        "labels": list(spec.labels),
        "negative_rate": spec.negative_rate,
    }


def spec_from_document(document: Any) -> ModelSpec:
    """Reverses `spec_document`. Raises `InputError` if the document is damaged or of a newer format."""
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
