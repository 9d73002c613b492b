"""Every registered operator gives the same in a backfill and online."""

from random import Random

import pyarrow as pa
import pytest

import skewless
from skewless.feature_defs.expressions.printing import to_text
from skewless.pipelines.columns.arrow import to_arrow
from skewless.pipelines.columns.datatypes import DataType
from skewless.pipelines.operators.framework.registry import OPERATORS
from tests.properties.worlds import START_MS, seeds
from tests.support.columns import column_of, random_values
from tests.support.operator_calls import calls_of, over_new_columns
from tests.support.projects import write_project
from tests.support.runtimes import SCENE
from tests.support.timeline import Clock

REQUESTS = 6
CANDIDATES = 5


def rows_of(shared: dict[str, list], types: dict[str, DataType], rng: Random) -> pa.Table:
    """`shared` has the request columns, with a value for each request."""
    numbers = [number for number in range(REQUESTS) for _ in range(CANDIDATES)]
    columns = {"request_id": numbers, "request_time": [START_MS] * len(numbers), "item": range(len(numbers))}
    for name, type in types.items():
        values = (
            [shared[name][n] for n in numbers] if name in shared else random_values(rng, type, len(numbers))
        )
        columns[name] = to_arrow(column_of(values, type))
    return pa.table(columns)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("operator", OPERATORS)
def test_backfill_and_online_agree(tmp_path, operator, seed):
    """Some operands are request columns, which have one row online and a row per candidate in a backfill."""
    rng, types = Random(f"{operator} {seed}"), {}
    calls = [call for overload in OPERATORS[operator] for call in rng.choices(list(calls_of(overload)), k=3)]
    features = {f"f{number}": to_text(over_new_columns(call, types)) for number, call in enumerate(calls)}
    shared = {name: random_values(rng, type, REQUESTS) for name, type in types.items() if rng.random() < 0.4}
    rows = rows_of(shared, types, rng)
    request = {name: str(types[name]) for name in shared}
    candidate = {"item": "int64"} | {name: str(type) for name, type in types.items() if name not in shared}
    scene = {"request": request, "candidate": candidate, "key": ["item"], "features": list(features)}
    plan = write_project(tmp_path, {"features": features, "scenes": {SCENE: scene}})

    backfilled = skewless.backfill(plan, SCENE, rows).select(list(features))

    with skewless.Online(plan, tmp_path / "state", clock=Clock(START_MS)) as online:
        for number in range(REQUESTS):
            candidates = rows.select(list(candidate)).slice(number * CANDIDATES, CANDIDATES)
            served = online.request(SCENE, {name: shared[name][number] for name in shared}, candidates)
            assert served.to_arrow().equals(backfilled.slice(number * CANDIDATES, CANDIDATES)), features
