"""Runs a scene's expressions over columns, and lays the results out for a model."""

from skewless.pipelines.execution.digest import Digester, row_digests
from skewless.pipelines.execution.fitting import (
    SCALE_PARTS,
    Fit,
    FitSummary,
    ValueCounts,
    count_values,
    learn,
    merge_counts,
    merge_summaries,
    summarized,
)
from skewless.pipelines.execution.piecewise import Assembly
from skewless.pipelines.execution.program import Program, evaluate
from skewless.pipelines.execution.request_grouping import call_codes
from skewless.pipelines.execution.scene_program import KeyedRead, SceneProgram
from skewless.pipelines.execution.tensors import (
    FloatMatrix,
    Ragged,
    TensorLayout,
    filled,
    inputs_of,
    ragged,
    side_by_side,
)

__all__ = [
    "SCALE_PARTS",
    "Assembly",
    "Digester",
    "Fit",
    "FitSummary",
    "FloatMatrix",
    "KeyedRead",
    "Program",
    "Ragged",
    "SceneProgram",
    "TensorLayout",
    "ValueCounts",
    "call_codes",
    "count_values",
    "evaluate",
    "filled",
    "inputs_of",
    "learn",
    "merge_counts",
    "merge_summaries",
    "ragged",
    "row_digests",
    "side_by_side",
    "summarized",
]
