"""A loaded model: from feature columns to calibrated scores. Serving and `check` both score here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skewless.errors import ModelError, missing_extra, suggest
from skewless.online.ranking.card import Card, read_card
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import FLOAT64
from skewless.pipelines.kernel import Floats
from skewless.pipelines.model_spec import Input, ModelSpec, unmet
from skewless.pipelines.records.layout import model_id_of
from skewless.pipelines.tensors import Ragged, TensorLayout, ragged, side_by_side

_FLOATS, _DOUBLES, _INTS = "tensor(float)", "tensor(double)", "tensor(int64)"
_TRIAL_ROWS = 3
_FATAL_ONLY = 4


class _Tensor(NamedTuple):
    """One of the inputs that a model may ask for, and the features that go into it."""

    onnx_type: str
    features: list[Input]
    build: Callable[[Mapping[str, Column], int], Any]


class Model:
    """Threads may share one. `id` is a hash of the file."""

    def __init__(self, content: bytes) -> None:
        self.id = model_id_of(content)
        self._session = _session(content)
        self._card = read_card(self._session.get_modelmeta().custom_metadata_map)
        offered = _tensors(self._card.spec)
        self._tensors = {one.name: _matching(one, offered) for one in self._session.get_inputs()}
        self.inputs = tuple(dict.fromkeys(one for each in self._tensors.values() for one in each.features))
        # A trial run finds a wrong width or a fixed batch size now, and not in the first request.
        self.scores({one.name: Column.nulls(one.type, 1) for one in self.inputs}, _TRIAL_ROWS)

    def require(self, served: ModelSpec) -> None:
        """Raises unless the scene has each feature that the model takes, defined as it was in training."""
        if faults := list(unmet(self.inputs, served)):
            raise ModelError(
                f"it does not match scene {served.scene!r}: {', '.join(faults)}; train it on new samples"
            )

    def scores(self, columns: Mapping[str, Column], length: int) -> Floats:
        """A column has one row or `length`. A score that is not finite comes out as NaN."""
        if not length:
            return np.empty(0)
        inputs = {name: tensor.build(columns, length) for name, tensor in self._tensors.items()}
        try:
            (output,) = self._session.run([self._card.output], inputs)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"it failed on {length} rows: {error}") from None
        if not isinstance(output, np.ndarray) or output.shape not in ((length,), (length, 1), (length, 2)):
            found = f"shape {output.shape}" if isinstance(output, np.ndarray) else "no tensor"
            raise ModelError(
                f"output {self._card.output!r} has {found} for {length} rows; it must have one score a row, "
                "or the probabilities of two classes"
            )
        if output.shape == (length, 2) and self._card.scale == "logit":
            raise ModelError(
                f"output {self._card.output!r} has two logits a row, and neither gives a probability alone; "
                "export their softmax, or the second less the first"
            )
        scores = output.reshape(length, -1)[:, -1].astype(np.float64)
        return _calibrated(np.where(np.isfinite(scores), scores, np.nan), self._card)


def _session(content: bytes) -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise missing_extra("onnx", error) from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Requests are the unit of parallel work.
    options.log_severity_level = _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise ModelError(f"ONNX Runtime cannot load it: {error}") from None


def _tensors(spec: ModelSpec) -> dict[str, _Tensor]:
    layout = TensorLayout(spec)
    dense, sparse = ([one for one in spec.inputs if one.part == part] for part in ("dense", "sparse"))
    tensors = {
        "dense": _Tensor(_FLOATS, dense, layout.dense),
        "sparse": _Tensor(_INTS, sparse, layout.sparse),
        "matrix": _Tensor(
            _FLOATS, dense + sparse, lambda *rows: side_by_side(layout.dense(*rows), layout.sparse(*rows))
        ),
    }
    for one in spec.inputs:
        if one.part == "lists":
            tensors |= _list_tensors(one)
    return tensors


def _list_tensors(feature: Input) -> dict[str, _Tensor]:
    def lists(columns: Mapping[str, Column], length: int) -> Ragged:
        return ragged(columns[feature.name].broadcast(length))

    values_type = _DOUBLES if feature.type.element == FLOAT64 else _INTS
    return {
        f"{feature.name}.values": _Tensor(values_type, [feature], lambda *rows: lists(*rows).values),
        f"{feature.name}.offsets": _Tensor(_INTS, [feature], lambda *rows: lists(*rows).offsets),
    }


def _matching(wanted: Any, offered: Mapping[str, _Tensor]) -> _Tensor:
    if wanted.name not in offered:
        raise ModelError(
            f"it takes an input {wanted.name!r}, and may take only `dense`, `sparse`, `matrix`, "
            f"`LIST.values` and `LIST.offsets`{suggest(wanted.name, offered)}"
        )
    if wanted.type != offered[wanted.name].onnx_type:
        raise ModelError(f"input {wanted.name!r} is {wanted.type}, not {offered[wanted.name].onnx_type}")
    return offered[wanted.name]


def _calibrated(scores: Floats, card: Card) -> Floats:
    """Keeping a share r of the negatives multiplied the odds by 1 / r, which this undoes."""
    rate = card.negative_rate
    if card.scale == "logit":
        with np.errstate(over="ignore"):
            return rate / (rate + np.exp(-scores))
    if card.scale == "raw" or rate == 1:
        return scores
    shares = scores.clip(0, 1)
    return shares * rate / (shares * rate + 1 - shares)
