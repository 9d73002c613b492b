"""Runs a scene's expressions over columns, and lays the results out for a model.

`scene_program` alternates between reading groups and computing derived features. `program` runs the
expressions, in the order that `scheduling` chooses, and `piecewise` spreads a long batch over threads.
`request_grouping` finds the rows of each request for operators that look across candidates.

`digest` hashes the features that were served, and `tensors` turns them into a model's input. `fitting` learns
the constants of fitted transforms.
"""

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
    summarize_counts,
)
from skewless.pipelines.execution.piecewise import ColumnBuilder
from skewless.pipelines.execution.program import Program, evaluate
from skewless.pipelines.execution.request_grouping import call_codes
from skewless.pipelines.execution.scene_program import KeyedRead, SceneProgram
from skewless.pipelines.execution.tensors import (
    FloatMatrix,
    Ragged,
    TensorLayout,
    fill_nulls,
    model_inputs_of,
    one_float_matrix,
    to_ragged,
)

__all__ = [
    "SCALE_PARTS",
    "ColumnBuilder",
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
    "fill_nulls",
    "learn",
    "merge_counts",
    "merge_summaries",
    "model_inputs_of",
    "one_float_matrix",
    "row_digests",
    "summarize_counts",
    "to_ragged",
]
