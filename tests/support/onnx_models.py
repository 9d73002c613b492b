"""Small ONNX graphs, built by hand, whose scores a test can work out for itself."""

from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import skewless
from skewless.feature_defs.plan.model_inputs import model_spec


def graph_model(nodes, inputs: dict, constants: dict, outputs=("score",)) -> ModelProto:
    """`inputs` has each one's element type and shape."""
    graph = helper.make_graph(
        [helper.make_node(op, given, [result], **attributes) for op, given, result, attributes in nodes],
        "test",
        [helper.make_tensor_value_info(name, *spec) for name, spec in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def linear(weights, name: str = "dense", *, rows: int | str = "rows", last: str = "Identity") -> ModelProto:
    """The sum of the weighted columns, with NaN as 0, and then the operator `last`."""
    nodes = [
        ("IsNaN", [name], "is_null", {}),
        ("Where", ["is_null", "zero", name], "filled", {}),
        ("MatMul", ["filled", "weights"], "sum", {}),
        (last, ["sum"], "score", {}),
    ]
    constants = {"zero": np.zeros((), np.float32), "weights": np.array(weights, np.float32)}
    return graph_model(nodes, {name: (TensorProto.FLOAT, [rows, len(weights)])}, constants)


def deploy(plan: skewless.Plan, model: ModelProto, path: Path | None = None, **options) -> str:
    """Saves the model as if it had been trained on the plan's samples."""
    spec = model_spec(plan.scene("feed"), ["clicked"])
    return skewless.save_model(model, path or plan.models["feed"], spec, **{"scale": "raw", **options})
