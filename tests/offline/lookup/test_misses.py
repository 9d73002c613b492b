import pytest

import skewless
from tests.support.projects import write_project


@pytest.mark.parametrize(
    ("asked", "cause"), [("2024-01-10", "their rows are deleted"), ("2023-01-01", "the times do not overlap")]
)
def test_a_table_that_is_older_than_the_requests_is_not_blamed_for_its_times(tmp_path, asked, cause):
    table = {"kind": "table", "time": "t", "deleted": "gone", "columns": {"u": "string", "v": "int64"}}
    definitions = {
        "sources": {"s": table},
        "groups": {"g": {"source": "s", "key": ["u"], "features": {"v": {"column": "v"}}}},
        "scenes": {"main": {"request": {"u": "string"}, "features": ["v"]}},
    }
    rows = [{"u": "a", "v": 1, "t": f"2024-01-0{day}", "gone": day == 2} for day in (1, 2)]
    plan = write_project(tmp_path, definitions, {"s": rows})

    with pytest.warns(Warning, match=cause):
        skewless.backfill(plan, "main", [{"u": "a", "request_time": asked}])
