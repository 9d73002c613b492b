from pathlib import Path

from skewless.feature_defs.parsing.schema.keys import FILE
from skewless.feature_defs.parsing.schema.value_kinds import MapOf, OneOf, Record


def keys_in(shape):
    match shape:
        case Record():
            return set(shape.keys).union(*map(keys_in, shape.keys.values()))
        case OneOf():
            return set().union(*map(keys_in, shape.records))
        case MapOf():
            return keys_in(shape.value)
    return set()


def test_the_manual_has_every_key():
    manual = (Path(__file__).parents[4] / "docs/reference/definitions.md").read_text()

    assert {key for key in keys_in(FILE) if f"`{key}`" not in manual} == set()
