"""Every registered operator against its examples and the reference. None is listed by hand."""

import json
import random

import numpy as np
import pytest

from skewless.feature_defs.expressions.printing import to_text
from skewless.feature_defs.expressions.syntax import parse
from skewless.feature_defs.expressions.type_checking import check_types
from skewless.pipelines.columns.datatypes import INT64
from skewless.pipelines.execution.program import Program, evaluate
from skewless.pipelines.specs.expressions import Ref, walk
from tests.reference import operators as reference
from tests.support.columns import column_of, random_values, values_of
from tests.support.operator_calls import OVERLOADS, calls_of

EXAMPLES = {text: (o.across, value) for o in OVERLOADS for text, value in o.examples.items()}
each_overload = pytest.mark.parametrize("overload", OVERLOADS, ids=lambda o: o.name + o.signature.text)


def shown(value):
    """Tells 1 from 1.0 and True, which `==` does not, but not 0.0 from -0.0."""
    return json.dumps(value, sort_keys=True).replace("-0.0,", "0.0,").replace("-0.0]", "0.0]")


@pytest.mark.parametrize("text", EXAMPLES)
def test_example(text):
    across, value = EXAMPLES[text]
    xs, expected = value if across else ([None], [value])
    result = evaluate(check_types(parse(text), {"x": INT64}), {"x": column_of(xs, INT64)}, len(xs))
    assert shown(values_of(result)) == shown(expected)


@pytest.mark.slow  # Together these compile every kernel.
@each_overload
def test_agrees_with_the_reference_on_any_batch(overload):
    rng = random.Random(overload.name)
    calls = list(dict.fromkeys(calls_of(overload)))
    assert calls
    for expr in calls:
        types = {node.name: node.type for node in walk(expr) if isinstance(node, Ref)}
        program = Program({"result": expr})
        for length, single_share in [(150, 0), (1, 0), (0, 0), (0, 0.5), *[(12, 0.5)] * 6]:
            data = {
                name: random_values(rng, type, 1 if rng.random() < single_share else length)
                for name, type in types.items()
            }
            requests = [rng.randrange(1 + length // 4) for _ in range(length)]
            columns = {name: column_of(data[name], type) for name, type in types.items()}
            result = program.run(columns, length, np.array(requests, np.int64))["result"]
            assert result.type == expr.type
            rows = [{name: values[i % len(values)] for name, values in data.items()} for i in range(length)]
            for row, request, value in zip(rows, requests, values_of(result.broadcast(length)), strict=True):
                rivals = [r for r, code in zip(rows, requests, strict=True) if code == request]
                assert shown([value]) == shown([reference.evaluate(expr, row, rivals)]), (to_text(expr), row)


@each_overload
def test_text_of_a_call_parses_back_to_it(overload):
    for expr in calls_of(overload):
        types = {node.name: node.type for node in walk(expr) if isinstance(node, Ref)}
        assert check_types(parse(to_text(expr)), types) == expr


def test_whole_numbers_of_every_length_are_written_in_decimal():
    sizes = [base + step for power in range(19) for base in (10**power, 7 * 10**power) for step in (-1, 0, 1)]
    values = [*range(20_000), *sizes, *(-size for size in sizes), *range(10**8 - 1, 10**7, -99_991)]
    written = evaluate(
        check_types(parse("str(x)"), {"x": INT64}), {"x": column_of(values, INT64)}, len(values)
    )

    assert values_of(written) == list(map(str, values))
