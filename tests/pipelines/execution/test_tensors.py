import numpy as np
import pytest

from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import FLOAT64, INT64
from skewless.pipelines.execution.tensors import TensorLayout
from skewless.pipelines.specs.model_spec import Input, ModelSpec


@pytest.mark.parametrize("length", [0, 1, 2, 256, 257, 20_001])
def test_matrices_hold_each_value_or_its_null_and_repeat_a_column_of_one_row(length):
    rng, inputs, columns = np.random.default_rng(length), [], {}
    for type, ids in (FLOAT64, None), (INT64, None), (INT64, 2**40):
        for valid in rng.random(length) < 0.8, np.array([True]), np.array([False]), np.ones(length, bool):
            values = rng.normal(size=len(valid)) if type == FLOAT64 else rng.integers(2**40, size=len(valid))
            inputs.append(Input(f"f{len(inputs)}", type, ids))
            columns[inputs[-1].name] = Column(type, valid, values)
    layout = TensorLayout(ModelSpec("s", tuple(inputs)))

    def expected(names, null, dtype):
        filled = [np.where(columns[name].valid, columns[name].values, null) for name in names]
        return np.column_stack([np.broadcast_to(values, length) for values in filled]).astype(dtype)

    dense, sparse = layout.dense(columns, length), layout.sparse(columns, length)

    np.testing.assert_array_equal(dense, expected(layout.dense_names, np.nan, np.float32), strict=True)
    np.testing.assert_array_equal(sparse, expected(layout.sparse_names, -1, np.int64), strict=True)
    assert dense.flags.writeable and sparse.flags.writeable
