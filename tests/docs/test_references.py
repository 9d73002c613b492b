"""The generated references, and the examples that they print."""

import pytest
import yaml

from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from tests.support import aggregate_manual, operator_manual
from tests.support.aggregate_manual import COLUMNS, EVENTS, READ_AT_MS, feature_text
from tests.support.projects import write_project
from tests.support.runtimes import RUNTIMES, SCENE, Job, plain_columns


@pytest.mark.parametrize("page", [aggregate_manual.PAGE, operator_manual.PAGE], ids=lambda page: page.name)
def test_the_page_is_up_to_date(page):
    assert page.path.read_text(encoding="utf-8") == page.refreshed(), f"run: python -m {page.module}"


@pytest.mark.filterwarnings("ignore::skewless.SkewlessWarning")  # The times fall in 1970.
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_aggregate_gives_its_example(tmp_path, runtime):
    features = {
        name: yaml.safe_load(feature_text(one)) | {"windows": "all"} for name, one in AGGREGATES.items()
    }
    expected = {f"{name}_all": [one.example[1]] for name, one in AGGREGATES.items()}
    definitions = {
        "sources": {"e": {"kind": "events", "time": {"column": "time_s", "unit": "s"}, "columns": COLUMNS}},
        "groups": {"g": {"source": "e", "key": [], "features": features}},
        "scenes": {SCENE: {"features": list(expected)}},
    }
    data = {"e": EVENTS}
    job = Job(tmp_path, write_project(tmp_path, definitions, data), data, [{"request_time": READ_AT_MS}])

    found = plain_columns(RUNTIMES[runtime](job), expected)

    for name, (value,) in expected.items():
        assert type(found[name][0]) is type(value), name
        assert found[name][0] == (
            pytest.approx(value, rel=1e-15, abs=0) if type(value) is float else value
        ), name
