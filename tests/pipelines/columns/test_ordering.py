import random

import numpy as np
import pytest

from skewless.pipelines.columns.datatypes import INT64, KEY_TYPES, SCALAR_TYPES, STRING, list_of, map_of
from skewless.pipelines.columns.grouping import group_codes, group_rows, match_codes
from skewless.pipelines.columns.ordering import sort_order, stable_order
from tests.support.columns import column_of, random_values


def sort_key(value):
    if value is None:
        return (0,)
    if isinstance(value, dict):
        return 1, [(sort_key(key), sort_key(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return 1, [sort_key(element) for element in value]
    return 1, value.encode() if isinstance(value, str) else value


def random_rows(rng, types, length):
    values = [random_values(rng, type, length) for type in types]
    return list(zip(*values, strict=True)), [column_of(*pair) for pair in zip(values, types, strict=True)]


@pytest.mark.parametrize("seed", range(40))
def test_rows_sort_as_python_sorts_them(seed):
    rng = random.Random(seed)
    types = rng.choices([*SCALAR_TYPES, list_of(STRING), map_of(INT64, STRING)], k=rng.randint(1, 3))
    rows, columns = random_rows(rng, types, rng.choice([0, 1, 5, 300]))
    assert sort_order(columns).tolist() == sorted(range(len(rows)), key=lambda row: sort_key(rows[row]))


@pytest.mark.parametrize("spread", [3, 2**40, 2**63])
def test_words_sort_stably_whatever_their_range(spread):
    words = np.random.default_rng(0).integers(-spread, spread, 50).repeat(3)
    assert stable_order(words).tolist() == sorted(range(len(words)), key=words.__getitem__)


@pytest.mark.parametrize("seed", range(30))
def test_equal_keys_get_equal_codes(seed):
    rng = random.Random(seed)
    types = rng.choices(KEY_TYPES, k=rng.randint(1, 3))
    (left, left_columns), (right, right_columns) = (
        random_rows(rng, types, rng.choice([0, 900])) for _ in "lr"
    )
    known = {key: code for code, key in enumerate(dict.fromkeys(key for key in left if None not in key))}
    left_codes, right_codes, count = match_codes(left_columns, right_columns)
    assert count == len(known)
    assert (
        left_codes.tolist() == group_codes(left_columns)[0].tolist() == [known.get(key, -1) for key in left]
    )
    assert right_codes.tolist() == [known.get(key, -1) for key in right]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_many_rows_gather_alike_on_any_number_of_threads(monkeypatch, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    rng = np.random.default_rng(0)
    codes, order = rng.integers(-1, 999, 300_001), rng.permutation(300_001)
    kept = order[codes[order] >= 0]

    rows, offsets = group_rows(codes, 1000, order)

    assert np.array_equal(rows, kept[codes[kept].argsort(kind="stable")])
    assert np.array_equal(offsets, codes[rows].searchsorted(np.arange(1001)))


def test_rows_gather_by_code_in_the_order_given():
    rows, offsets = group_rows(np.array([2, -1, 0, 2, 0]), 3, np.array([4, 3, 1, 0]))
    assert (rows.tolist(), offsets.tolist()) == ([4, 3, 0], [0, 1, 1, 3])
