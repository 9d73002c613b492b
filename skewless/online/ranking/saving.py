"""`skewless.save_model`: makes an exported ONNX model ready to serve."""

import os
from pathlib import Path
from typing import Any, get_args

from skewless.errors import InputError, ModelError, missing_extra, suggest
from skewless.files import make_folder, replace_file
from skewless.online.ranking.card import CARD_KEY, Card, Scale, card_text
from skewless.online.ranking.model import COMBINE_HEADS, Model
from skewless.pipelines.specs import ModelSpec


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    spec: ModelSpec,
    *,
    output: str | None = None,
    scale: Scale = "probability",
    weighted: bool | None = None,
) -> str:
    """Writes an ONNX model for a scene to rank with, together with the spec of its training samples.

    It first tries the model on made-up rows, and then replaces the file atomically.

    Args:
        model: An `onnx.ModelProto`, its bytes or its path. It may take the inputs `dense`, `sparse` and
            `matrix`, and `NAME.values` and `NAME.offsets` for a list feature.
        path: The file to write, which is what the scene's `model` names.
        spec: The `spec` of the feed that the model was trained on.
        output: The output that holds the scores. It is needed only if there are several outputs of floats.
        scale: What the scores are: a `probability`, a `logit`, or a `raw` score such as that of a ranking
            loss. Raw scores are served as they are.
        weighted: Whether training used the samples' `weight`. It is needed only if negatives were sampled. If
            it is false, the served probabilities are corrected for the sampling.

    Returns:
        The model's id, which is a hash of the file. It is logged with each score.

    Raises:
        ModelError: The model is not ONNX, takes other inputs, or does not give one score for each row.
        InputError: Another argument is wrong, the file cannot be written, or the `onnx` extra is missing.

    >>> import onnx.parser
    >>> model = onnx.parser.parse_model('''
    ...     <ir_version: 8, opset_import: ["": 11]>
    ...     total (float[N, 3] dense) => (float[N, 1] score) { score = ReduceSum<axes = [1]>(dense) }''')
    >>> spec = skewless.Feed("samples.parquet").spec
    >>> len(skewless.save_model(model, "models/feed.onnx", spec, scale="raw"))
    16
    """
    if not isinstance(spec, ModelSpec):
        raise InputError(f"`spec` must be a feed's `spec`, not {type(spec).__name__}")
    if scale not in get_args(Scale):
        raise InputError(f"unknown scale {scale!r}{suggest(str(scale), get_args(Scale))}")
    rate = 1.0 if scale == "raw" else _rate_to_correct(spec, weighted)
    try:
        proto = _copy_of(model)
        card = Card(spec, _output(proto, output), scale, rate)
        entries = {entry.key: entry for entry in proto.metadata_props}
        (entries.get(CARD_KEY) or proto.metadata_props.add(key=CARD_KEY)).value = card_text(card)
        content = proto.SerializeToString()
        model_id = Model(content).id
    except ModelError as error:
        raise ModelError(f"cannot save the model: {error}") from None
    try:
        make_folder(Path(path).absolute().parent)
        replace_file(Path(path), content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return model_id


def _rate_to_correct(spec: ModelSpec, weighted: bool | None) -> float:
    """Returns the rate of negative sampling that the scores must be corrected for, or 1 for none."""
    if weighted or spec.negative_rate == 1:
        return 1.0
    if spec.negative_rate is None:
        raise InputError(
            "the samples kept negatives at several rates; train with `weight` and say `weighted`"
        )
    if weighted is None:
        raise InputError(
            "negatives were sampled, so say whether the model was trained with the samples' `weight`: "
            "pass weighted=True or weighted=False"
        )
    return spec.negative_rate


def _copy_of(model: Any) -> Any:
    try:
        import onnx
    except ModuleNotFoundError as error:
        raise missing_extra("onnx", error) from None
    if not isinstance(model, onnx.ModelProto | bytes | str | os.PathLike):
        raise ModelError(f"it is a {type(model).__name__}; export it to ONNX first")
    try:
        if isinstance(model, str | os.PathLike):
            return onnx.load(os.fspath(model), format="protobuf")
        return onnx.load_from_string(model if isinstance(model, bytes) else model.SerializeToString())
    except Exception as error:  # From the file system, protobuf or ONNX.
        raise ModelError(f"it cannot be read as ONNX: {error}") from None


def _output(proto: Any, chosen: str | None) -> str:
    """Returns the name of the output that holds the scores."""
    from onnx import TensorProto

    kinds = TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE
    names = [one.name for one in proto.graph.output if one.type.tensor_type.elem_type in kinds]
    if not names:
        raise ModelError("no output is a tensor of floats; export a classifier with `zipmap` off")
    if chosen in names or (chosen is None and len(names) == 1):
        return chosen or names[0]
    advice = f". {COMBINE_HEADS}" if len(names) > 1 else ""
    raise ModelError(f"`output` must name its scores, one of {', '.join(map(repr, names))}{advice}")
