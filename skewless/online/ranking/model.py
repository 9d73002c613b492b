"""Runs an ONNX model on feature columns, and calibrates its scores. Serving and `check` both use this."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skewless.errors import ModelError, missing_extra, suggest
from skewless.online.ranking.card import Card, read_card
from skewless.pipelines.columns import FLOAT64, Column
from skewless.pipelines.execution import Ragged, TensorLayout, one_float_matrix, to_ragged
from skewless.pipelines.formats.state_folder import model_id_of
from skewless.pipelines.jit import Floats
from skewless.pipelines.specs import Input, ModelSpec, input_mismatches

_FLOATS, _DOUBLES, _INTS = "tensor(float)", "tensor(double)", "tensor(int64)"
_TRIAL_ROWS = 3
_PROBE_ROWS = 64
_PROBABILITY_ERROR = 0.002  # Enough for a softmax in half precision.
_LOG_FATAL_ONLY = 4
COMBINE_HEADS = "If it has several task heads, combine them into one score in the model, such as pCTR * pCVR"


class _ModelInput(NamedTuple):
    """One of the inputs that a model may ask for, and the features that go into it."""

    onnx_type: str
    features: list[Input]
    build: Callable[[Mapping[str, Column], int], Any]


class Model:
    """A model loaded from a file's bytes. Threads may share one. It raises `ModelError` if it cannot rank.

    `id` is a hash of the file, and `inputs` are the features that the model takes.
    """

    def __init__(self, content: bytes) -> None:
        self.id = model_id_of(content)
        self._session = _session(content)
        self._card = read_card(self._session.get_modelmeta().custom_metadata_map)
        offered = _offered_inputs(self._card.spec)
        self._tensors = {one.name: _matching_input(one, offered) for one in self._session.get_inputs()}
        self.inputs = tuple(dict.fromkeys(one for each in self._tensors.values() for one in each.features))
        # A trial run finds a wrong width or a fixed batch size now, and not in the first request.
        nulls = {one.name: Column.nulls(one.type, 1) for one in self.inputs}
        self.scores(nulls, _TRIAL_ROWS)
        self._probe_for_task_heads(self._inputs(nulls, _PROBE_ROWS))

    def require(self, served: ModelSpec) -> None:
        """Raises unless the scene has each feature that the model takes, defined as it was in training."""
        if faults := list(input_mismatches(self.inputs, served)):
            raise ModelError(
                f"it does not match scene {served.scene!r}: {', '.join(faults)}; train it on new samples"
            )

    def scores(self, columns: Mapping[str, Column], length: int) -> Floats:
        """Returns a score for each of `length` rows, with NaN for one that is not finite."""
        if not length:
            return np.empty(0)
        output = self._run(self._inputs(columns, length), length)
        self._refuse_task_heads(output)
        scores = output[:, -1]
        return _calibrated(np.where(np.isfinite(scores), scores, np.nan), self._card)

    def _inputs(self, columns: Mapping[str, Column], length: int) -> dict[str, Any]:
        return {name: tensor.build(columns, length) for name, tensor in self._tensors.items()}

    def _run(self, inputs: Mapping[str, Any], length: int) -> Floats:
        """Returns the model's output, as a matrix of one or two columns."""
        try:
            (output,) = self._session.run([self._card.output], inputs)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"it failed on {length} rows: {error}") from None
        if not isinstance(output, np.ndarray) or output.shape not in ((length,), (length, 1), (length, 2)):
            found = f"shape {output.shape}" if isinstance(output, np.ndarray) else "no tensor"
            raise ModelError(
                f"output {self._card.output!r} has {found} for {length} rows; it must have one score a row, "
                f"or the probabilities of two classes. {COMBINE_HEADS}"
            )
        if output.shape == (length, 2) and self._card.scale == "logit":
            raise ModelError(
                f"output {self._card.output!r} has two logits a row, and neither gives a probability alone; "
                f"export their softmax, or the second less the first. {COMBINE_HEADS}"
            )
        return output.reshape(length, -1).astype(np.float64)

    def _probe_for_task_heads(self, null_inputs: Mapping[str, Any]) -> None:
        """Runs the model on varied rows, since on nulls two heads may give NaN, or 0.5 each."""
        random, inputs = np.random.default_rng(0), dict(null_inputs)
        for name in sorted(inputs.keys() & {"dense", "sparse", "matrix"}):
            values = random.integers(0, 2, inputs[name].shape).astype(inputs[name].dtype)
            if name != "sparse":  # Ids stay 0 or 1, which every embedding table has.
                width = sum(one.part == "dense" for one in self._tensors[name].features)
                values[:, :width] = random.lognormal(0, 2, (_PROBE_ROWS, width))
            inputs[name] = values
        try:
            output = self._run(inputs, _PROBE_ROWS)
        except ModelError:
            return  # A valid model may reject made-up rows. Each request's output is checked as well.
        self._refuse_task_heads(output)

    def _refuse_task_heads(self, output: Floats) -> None:
        """Raises if two columns are not the probabilities of two classes, which add up to 1."""
        if output.shape[1] == 1:
            return
        pairs = output[np.isfinite(output).all(axis=1)]
        is_wrong = (np.abs(pairs.sum(axis=1) - 1) > _PROBABILITY_ERROR) | (
            pairs.min(axis=1) < -_PROBABILITY_ERROR
        )
        if is_wrong.any():
            first, second = pairs[is_wrong][0]
            raise ModelError(
                f"output {self._card.output!r} has two columns, such as {first:.3g} and {second:.3g}, that "
                f"are not the probabilities of two classes. {COMBINE_HEADS}"
            )


def _session(content: bytes) -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise missing_extra("onnx", error) from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Requests are the unit of parallel work.
    options.log_severity_level = _LOG_FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise ModelError(f"ONNX Runtime cannot load it: {error}") from None


def _offered_inputs(spec: ModelSpec) -> dict[str, _ModelInput]:
    """Returns every input that a model of this spec may ask for, by name."""
    layout = TensorLayout(spec)
    dense, sparse = ([one for one in spec.inputs if one.part == part] for part in ("dense", "sparse"))
    tensors = {
        "dense": _ModelInput(_FLOATS, dense, layout.dense),
        "sparse": _ModelInput(_INTS, sparse, layout.sparse),
        "matrix": _ModelInput(
            _FLOATS, dense + sparse, lambda *rows: one_float_matrix(layout.dense(*rows), layout.sparse(*rows))
        ),
    }
    for one in spec.inputs:
        if one.part == "lists":
            tensors |= _list_inputs(one)
    return tensors


def _list_inputs(feature: Input) -> dict[str, _ModelInput]:
    def lists(columns: Mapping[str, Column], length: int) -> Ragged:
        return to_ragged(columns[feature.name].broadcast(length))

    values_type = _DOUBLES if feature.type.element == FLOAT64 else _INTS
    return {
        f"{feature.name}.values": _ModelInput(values_type, [feature], lambda *rows: lists(*rows).values),
        f"{feature.name}.offsets": _ModelInput(_INTS, [feature], lambda *rows: lists(*rows).offsets),
    }


def _matching_input(wanted: Any, offered: Mapping[str, _ModelInput]) -> _ModelInput:
    if wanted.name not in offered:
        raise ModelError(
            f"it takes an input {wanted.name!r}, and may take only `dense`, `sparse`, `matrix`, "
            f"`LIST.values` and `LIST.offsets`{suggest(wanted.name, offered)}"
        )
    if wanted.type != offered[wanted.name].onnx_type:
        raise ModelError(f"input {wanted.name!r} is {wanted.type}, not {offered[wanted.name].onnx_type}")
    return offered[wanted.name]


def _calibrated(scores: Floats, card: Card) -> Floats:
    """Corrects the scores for negative sampling: keeping a share r multiplied the odds by 1 / r."""
    rate = card.negative_rate
    if card.scale == "logit":
        with np.errstate(over="ignore"):
            return rate / (rate + np.exp(-scores))
    if card.scale == "raw" or rate == 1:
        return scores
    # A score outside 0 to 1 has no odds to correct. It stays as it is, so that such scores keep their order.
    shares = scores.clip(0, 1)
    return np.where(shares == scores, shares * rate / (shares * rate + 1 - shares), scores)
