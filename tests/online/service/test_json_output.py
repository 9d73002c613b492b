import json
import random

import pytest

from skewless.online.service.messages.json_output import json_array
from skewless.pipelines.columns.datatypes import BOOL, INT64, SCALAR_TYPES, STRING, list_of, map_of
from tests.support.columns import column_of, random_values

TYPES = [
    *SCALAR_TYPES,
    *map(list_of, SCALAR_TYPES),
    list_of(list_of(STRING)),
    *(map_of(key, value) for key in (STRING, INT64, BOOL) for value in (INT64, list_of(STRING))),
]


@pytest.mark.parametrize("type_", TYPES, ids=str)
def test_columns_read_back_as_the_standard_library_writes_them(type_):
    rng = random.Random(str(type_))
    for length in (0, 1, 2, 40):
        values = random_values(rng, type_, length)
        assert json.loads(json_array(column_of(values, type_), length)) == json.loads(json.dumps(values))


def test_every_control_character_and_quote_is_escaped():
    texts = ["".join(map(chr, range(300))), '"', "\\", "\U0001f600,"]
    assert json.loads(json_array(column_of(texts, STRING), 4)) == texts


@pytest.mark.parametrize("length", [0, 3])
def test_one_row_is_repeated(length):
    assert json.loads(json_array(column_of([[1, None]], list_of(INT64)), length)) == [[1, None]] * length
