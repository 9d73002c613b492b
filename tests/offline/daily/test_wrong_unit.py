"""A job that skips files by their times still finds one that is in another unit."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.support.cli import refusal_of, run
from tests.support.lake import FORMATS, Lake
from tests.support.projects import write_project

NEW_YEAR_2001_S = 978_307_200


def backfill_arguments(folder, path):
    time, columns = {"column": "t", "unit": "ms"}, {"user": "string"}
    source = {"kind": "events", "path": str(path), "time": time, "columns": columns}
    group = {"source": "log", "key": ["user"], "features": {"n": {"agg": "count", "windows": ["7d"]}}}
    scene = {"request": columns, "features": ["n_7d"]}
    write_project(folder, {"sources": {"log": source}, "groups": {"g": group}, "scenes": {"main": scene}})
    (folder / "rows.csv").write_text("user,request_time\na,2001-01-03T01:00:00\n")
    return "backfill", folder, "--scene", "main", "--rows", folder / "rows.csv", "--out", folder / "out"


def events_at(time):
    return pa.table({"user": ["a"], "t": [time]})


@pytest.mark.parametrize("options", [(), ("--engine", "spill"), ("--from", "2001-01-03")])
@pytest.mark.parametrize("write", [pq.write_table, pyarrow.csv.write_csv])
def test_a_file_in_seconds_is_not_skipped_as_old(tmp_path, write, options):
    (tmp_path / "log").mkdir()
    write(events_at(NEW_YEAR_2001_S * 1000), tmp_path / "log/right")
    write(events_at(NEW_YEAR_2001_S + 5), tmp_path / "log/wrong")

    assert "wrong: every time in 't' falls in 1970" in refusal_of(
        *backfill_arguments(tmp_path, "log"), *options
    )


def test_a_finished_day_is_looked_at_again_when_such_a_file_appears(tmp_path):
    (tmp_path / "log").mkdir()
    pq.write_table(events_at(NEW_YEAR_2001_S * 1000), tmp_path / "log/right")
    arguments = (*backfill_arguments(tmp_path, "log"), "--from", "2001-01-03", "--fill")
    run(*arguments)
    pq.write_table(events_at(NEW_YEAR_2001_S + 5), tmp_path / "log/wrong")

    assert "falls in 1970" in refusal_of(*arguments)


@pytest.mark.parametrize("options", [(), ("--from", "2001-01-03")])
@pytest.mark.parametrize("format", FORMATS)
def test_nor_is_a_data_file_of_a_lake_table(tmp_path, format, options):
    lake = Lake(format, tmp_path / "lake")
    lake.append(events_at(NEW_YEAR_2001_S * 1000))
    lake.append(events_at(NEW_YEAR_2001_S + 5))

    assert "falls in 1970" in refusal_of(*backfill_arguments(tmp_path, lake.path), *options)
