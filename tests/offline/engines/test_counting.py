import random

import pytest

from skewless.jobs.project.fit.counting import summarize_values
from skewless.offline.engines.interface import Piece
from skewless.offline.engines.partitioned import Partitioned
from skewless.offline.lookup.point_in_time import LookupCounts
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING
from skewless.pipelines.execution.fitting import Fit, count_values, learn, summarize_counts
from skewless.pipelines.specs.definitions import Source
from skewless.pipelines.specs.expressions import Ref
from tests.support.columns import column_of
from tests.support.engines import engine_of

PARTS = 5
VALUE_OF = {INT64: int, FLOAT64: lambda n: n / 7 - 1e15 * (n % 2), STRING: "é{}".format}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("kind", "type"),
    [("vocabulary", STRING), ("vocabulary", INT64), ("quantiles", FLOAT64), ("scale", FLOAT64)],
)
def test_parts_learn_what_one_process_does_from_a_few_of_their_values(tmp_path, kind, type, seed):
    rng, engine = random.Random(seed), engine_of("spill", tmp_path)
    numbers = [rng.randrange(rng.choice([3, 40, 10**4])) for _ in range(rng.choice([1, 6, 3000]))]
    values = [*map(VALUE_OF[type], numbers), None]
    options = {
        "min_count": rng.choice([1, 2]),
        "max_size": rng.choice([2, 60]),
        "buckets": rng.randint(2, 30),
    }
    fit = Fit("f", kind, Source("s", "events", {}), Ref("x", type), "", **options)
    splits = [column_of(values[start::PARTS], type) for start in range(PARTS)]

    shuffle = engine.each(splits, lambda number, own: [Piece(number, "values", own)], PARTS)
    own = Partitioned(engine, [shuffle], lambda inputs: (inputs.rows("values"), LookupCounts()))
    summary, _ = summarize_values(fit, [own])

    assert learn(fit, summary) == learn(fit, summarize_counts(fit, count_values(column_of(values, type))))
    assert summary.rows == len(numbers)
    assert len(summary.kept.values) <= (fit.max_size if kind == "vocabulary" else fit.buckets + 2 * PARTS)
