import random
import struct

import numpy as np
import pytest
import xxhash

from skewless.errors import StateError
from skewless.pipelines.columns.column import Column
from skewless.pipelines.columns.datatypes import BOOL, FLOAT64, INT64, SCALAR_TYPES, STRING, list_of, map_of
from skewless.pipelines.columns.packing import join_bytes, pack, split_bytes, unpack
from skewless.pipelines.execution.digest import row_digests
from skewless.pipelines.specs.definitions import Scene
from tests.support.columns import column_of, random_values, values_of

TYPES = [
    *SCALAR_TYPES,
    list_of(FLOAT64),
    list_of(STRING),
    map_of(STRING, INT64),
    map_of(INT64, list_of(BOOL)),
]


def documented_row(values, types):
    """The encoding as the manual gives it."""
    fixed = [(value, type) for value, type in zip(values, types, strict=True) if type.is_fixed]
    head = bytes(value is not None for value, _ in fixed) + b"".join(word(*pair) for pair in fixed)
    return head + b"".join(block([v], t) for v, t in zip(values, types, strict=True) if not t.is_fixed)


def word(value, type):
    return struct.pack("<d" if type == FLOAT64 else "<q", 0 if value is None else value)


def run(words):
    if not words:
        return b""
    present = [word for word in words if word is not None] or [0]
    least = min(present)
    width = max(-(-(max(present) - least).bit_length() // 8), len(words) > 1)
    code = min(-(-(least % 2**64).bit_length() // 8), 7)
    flags = bytes(word is not None for word in words) if None in words else b""
    head = bytes([width + 16 * code + 128 * bool(flags)]) + flags
    head += (least % 2**64).to_bytes(code + (code == 7), "little")
    return head + b"".join((0 if w is None else w - least).to_bytes(width, "little") for w in words)


def block(values, type):
    if type.is_fixed:
        return run([None if v is None else struct.unpack("<q", word(v, type))[0] for v in values])
    rows = [value.encode() if type == STRING and value else value or [] for value in values]
    head = run([None if value is None else len(row) for value, row in zip(values, rows, strict=True)])
    if type == STRING:
        return head + b"".join(map(bytes, rows))
    body = block([element for row in rows for element in row], type.children[0])
    if type.kind == "map":
        body += block([row[key] for row in rows for key in row], type.element)
    return head + body


def random_columns(seed):
    rng = random.Random(seed)
    types, length = rng.choices(TYPES, k=rng.randint(1, 6)), rng.choice([0, 1, 2, 30])
    values = [random_values(rng, type, length) for type in types]
    return types, values, [column_of(*pair) for pair in zip(values, types, strict=True)]


@pytest.mark.parametrize("seed", range(40))
def test_rows_pack_as_documented_and_come_back(seed):
    types, values, columns = random_columns(seed)
    packed = pack(columns)
    assert split_bytes(packed) == [documented_row(row, types) for row in zip(*values, strict=True)]
    assert [values_of(column) for column in unpack(packed, types)] == values


@pytest.mark.parametrize("spread_bits", range(0, 65, 4))
@pytest.mark.parametrize("least", [-(2**63), -1, 0, 255, 256, 2**47, 2**48, 2**56])
def test_a_list_takes_the_bytes_that_its_spread_needs(least, spread_bits):
    values = [[min(least + 2**spread_bits - 1, 2**63 - 1), None, least], [least, least]]
    packed = pack([column_of(values, list_of(INT64))])
    assert split_bytes(packed) == [documented_row([row], [list_of(INT64)]) for row in values]
    assert values_of(unpack(packed, [list_of(INT64)])[0]) == values


def test_one_row_stands_for_every_row_chosen():
    columns = [column_of([["a"]], list_of(STRING)), column_of([1, 2, 3], INT64), column_of([0.5], FLOAT64)]
    back = unpack(pack(columns, np.array([2, 0])), [column.type for column in columns])
    assert [values_of(column) for column in back] == [[["a"], ["a"]], [3, 1], [0.5, 0.5]]


def test_what_lies_under_a_null_does_not_show():
    first, second = (Column.ints(np.array([hidden]), np.array([False])) for hidden in (1, 2))
    assert split_bytes(pack([first])) == split_bytes(pack([second]))


def test_a_missing_value_is_a_row_of_nulls():
    types = [INT64, list_of(STRING)]
    (row,) = split_bytes(pack([column_of([7], INT64), column_of([["x"]], types[1])]))
    back = unpack(join_bytes([None, row, None]), types)
    assert [values_of(column) for column in back] == [[None, 7, None], [None, ["x"], None]]


def test_damaged_bytes_are_refused_and_never_read_past():
    types = [INT64, list_of(STRING)]
    (row,) = split_bytes(pack([column_of([7], INT64), column_of([["xy", "z"]], types[1])]))
    lengths = [row[:9] + run([length]) + row[11:] for length in (2**32, -1)]
    no_bytes_each = row[:11] + b"\0\0\0"
    for damaged in [*(row[:size] for size in range(1, len(row))), row + b"\0", *lengths, no_bytes_each]:
        with pytest.raises(StateError, match="damaged"):
            unpack(join_bytes([row, damaged]), types)


def test_the_digest_is_xxh64_of_the_features_in_name_order():
    scene = Scene("s", {}, {}, (), {"b": STRING, "a": FLOAT64})
    columns = {"b": column_of(["long enough to fill a whole stripe"], STRING), "a": column_of([0.5], FLOAT64)}
    expected = xxhash.xxh64_intdigest(
        documented_row([0.5, "long enough to fill a whole stripe"], [FLOAT64, STRING])
    )
    assert row_digests(scene, columns).view(np.uint64).tolist() == [expected]
