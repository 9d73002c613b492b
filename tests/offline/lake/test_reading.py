"""Jobs on Delta and Iceberg tables that the Python libraries wrote."""

import json
import os
import shutil
import sys
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.errors import DefinitionError, InputError
from skewless.offline.backfill.job import run_backfill
from skewless.offline.lookup.history import History
from skewless.pipelines.specs.definitions import DAY_MS
from tests.support.cli import refusal_of, run, summary_of
from tests.support.engines import backfill_on, engines
from tests.support.lake import FORMATS, Lake, rows_of
from tests.support.projects import write_project

START_MS = 20_000 * DAY_MS
TIME = pa.timestamp("us", "UTC")
REQUESTS = pa.table({"u": ["a", "b", "c"], "request_time": [START_MS + 9 * DAY_MS] * 3})


def events(users, day=0):
    times = pa.array([(START_MS + day * DAY_MS) * 1000] * len(users), TIME)
    return pa.table({"u": list(users), "ts": times, "day": times.cast(pa.date32())})


def project(folder, window="30d", **source):
    clicks = {"kind": "events", "time": "ts", "columns": {"u": "string"}, **source}
    group = {"source": "clicks", "key": ["u"], "features": {"n": {"agg": "count", "windows": [window]}}}
    scene = {"request": {"u": "string"}, "features": [f"n_{window}"]}
    return write_project(
        folder, {"sources": {"clicks": clicks}, "groups": {"g": group}, "scenes": {"s": scene}}
    )


def counts(plan, history=None):
    return run_backfill(plan.scene("s"), REQUESTS, history or History(plan))[0]["n_30d"].to_pylist()


@pytest.fixture(params=FORMATS)
def lake(request, tmp_path):
    return Lake(request.param, tmp_path / "lake")


@pytest.fixture
def changed(lake):
    """Gives the table, and its version before `c` was deleted."""
    before = lake.append(events("aabc")).version
    lake.delete("u = 'c'")
    return lake, before


def test_removed_files_are_not_counted_and_an_old_version_has_them(changed, tmp_path):
    lake, before = changed
    assert counts(project(tmp_path, path=str(lake.path))) == [2, 1, 0]
    assert counts(project(tmp_path, path=str(lake.path), version=before)) == [2, 1, 1]
    with pytest.raises(InputError, match="77"):
        counts(project(tmp_path, path=str(lake.path), version=77))


def test_as_of_reads_the_version_that_was_current_then(changed, tmp_path):
    lake, _ = changed
    if lake.format == "delta":
        os.utime(lake.path / "_delta_log" / f"{0:020}.json", (1e9, 1e9))
        first_ms = 10**12
    else:
        first_ms = lake.table.history()[0].timestamp_ms

    def as_of(time_ms):
        text = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat()
        return counts(project(tmp_path, path=str(lake.path), as_of=text))

    assert (as_of(first_ms), as_of(4 * 10**12)) == ([2, 1, 1], [2, 1, 0])
    with pytest.raises(InputError, match="keeps no version from as early as"):
        as_of(first_ms - 1)


def test_a_job_keeps_to_the_version_that_it_first_read(lake, tmp_path):
    first = lake.append(events("a")).version
    history = History(plan := project(tmp_path, path=str(lake.path)))
    assert counts(plan, history) == [1, 0, 0]
    lake.append(events("b"))
    history.release()
    table, result = run_backfill(plan.scene("s"), os.path.relpath(lake.path), history, "ts")
    assert (table["u"].to_pylist(), counts(plan, history), counts(plan)) == (["a"], [1, 0, 0], [1, 1, 0])
    read = [{"table": str(lake.path), "format": lake.format, "version": first}]
    assert result.summary["tables"] == json.loads(table.schema.metadata[b"skewless.tables"]) == read


def test_files_and_days_record_the_versions_that_they_were_made_from(changed, tmp_path):
    lake, _ = changed
    project(tmp_path / "p", path=str(lake.path))
    pq.write_table(REQUESTS, rows := tmp_path / "rows.parquet")
    command = ("backfill", tmp_path / "p", "--scene", "s", "--rows", rows, "--out")
    read = summary_of(*command, tmp_path / "out.parquet")["tables"]
    assert read == [{"table": str(lake.path), "format": lake.format, "version": lake.version}]
    assert json.loads(pq.read_schema(tmp_path / "out.parquet").metadata[b"skewless.tables"]) == read
    day = np.datetime64(20_009, "D")
    assert f"version {lake.version}" in run(*command, tmp_path / "days", "--from", day, "--to", day).output
    assert json.loads((tmp_path / f"days/date={day}/_skewless_manifest.json").read_text())["tables"] == read


@pytest.mark.parametrize("partition", [None, "day", "u"])
def test_every_engine_gives_what_the_same_parquet_gives(lake, tmp_path, partition):
    random = np.random.default_rng(7)
    parts = [events(random.choice(list("abc"), 40), day) for day in range(9)]
    for first in (0, 3, 6):
        lake.append(pa.concat_tables(parts[first : first + 3]), partition, group_rows=16)
    pq.write_table(pa.concat_tables(parts), tmp_path / "same.parquet")
    plain = project(tmp_path, "4d", path="same.parquet")
    expected = run_backfill(plain.scene("s"), REQUESTS, History(plain))[0]
    assert sum(expected["n_4d"].to_pylist()) == 160
    plan = project(tmp_path, "4d", path=str(lake.path))
    assert run_backfill(plan.scene("s"), REQUESTS, History(plan))[0] == expected
    for name in engines():
        assert backfill_on(name, tmp_path, plan, "s", REQUESTS, task_bytes=1 << 13).table == expected


def test_files_outside_the_span_are_never_opened(lake, tmp_path):
    lake.append(events("a", day=-60))
    (old,) = lake.path.rglob("*.parquet")
    lake.append(events("ab"))
    old.unlink()
    plan = project(tmp_path, path=str(lake.path))
    assert counts(plan) == [1, 1, 0]
    with pytest.raises(InputError, match=f"cannot read .*{old.name}"):
        rows_of(lake.path)


def test_a_file_with_a_row_of_no_time_is_read_and_the_row_is_named(lake, tmp_path):
    lake.append(events("ab", day=-60).set_column(1, "ts", pa.array([0, None], TIME)))
    with pytest.raises(InputError, match=r"parquet, row 2"):
        counts(project(tmp_path, path=str(lake.path)))


def test_a_table_with_no_rows_still_has_its_columns_checked(lake, tmp_path):
    lake.append(events("a")).delete("u = 'a'")
    assert counts(project(tmp_path, path=str(lake.path))) == [0, 0, 0]
    with pytest.raises(InputError, match="'price'"):
        counts(project(tmp_path, path=str(lake.path), columns={"u": "string", "price": "float64"}))


def test_a_source_may_have_a_table_and_loose_files(changed, tmp_path):
    pq.write_table(events("cc"), tmp_path / "more.parquet")
    assert counts(project(tmp_path, path=[str(changed[0].path), "more.parquet"])) == [2, 1, 2]


def test_a_copy_of_a_table_reads_its_own_files(changed, tmp_path):
    shutil.move(changed[0].path, tmp_path / "copy")
    assert counts(project(tmp_path, path="copy")) == [2, 1, 0]


def test_no_path_leads_to_a_tables_files(lake, tmp_path):
    lake.append(events("ab"), "day")
    (file,) = lake.path.rglob("*.parquet")
    (tmp_path / "link").symlink_to(file.parent)
    (tmp_path / "link.parquet").symlink_to(file)
    links = [tmp_path / "link", tmp_path / "link.parquet"]
    for path in (
        file,
        file.parent,
        lake.path.parent,
        lake.path / "**/*.parquet",
        lake.path.parent / "*",
        *links,
    ):
        with pytest.raises(InputError, match=f"{lake.path} is an? {lake.format.title()} table"):
            rows_of(path)


def test_without_the_extra_a_table_is_refused(changed, tmp_path, monkeypatch):
    lake, _ = changed
    for library in ("deltalake", "pyiceberg"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"{lake.format.title()} table .* pip install '\.\[lake\]'"):
        rows_of(lake.path)


def test_init_drafts_a_project_from_the_current_rows(lake, tmp_path):
    times = pa.array([(START_MS + n * 60_000) * 1000 for n in range(60)], TIME)
    log = pa.table({"user_id": ["u1", "u2", "u3"] * 20, "item_id": ["i1", "i2"] * 30, "ts": times})
    lake.append(log)
    run("init", tmp_path / "p", "--from", lake.path)
    assert "user_id" in (tmp_path / "p/skewless.yaml").read_text()
    assert f"{lake.format.title()} table" in refusal_of("init", tmp_path / "q", "--from", lake.path.parent)


@pytest.mark.parametrize(
    ("marker", "name"), [(".hoodie/hoodie.properties", "Hudi"), ("schema/schema-0", "Paimon")]
)
def test_other_formats_are_refused_by_name(tmp_path, marker, name):
    for file in (tmp_path / marker, tmp_path / "bucket-0/data.parquet"):
        file.parent.mkdir()
        pq.write_table(events("a"), file)
    for path in (tmp_path, tmp_path / "bucket-0"):
        with pytest.raises(InputError, match=f"is a {name} table.*--engine spark"):
            rows_of(path)


def test_folders_that_only_share_a_name_with_a_tables_are_read(tmp_path):
    for file in (tmp_path / "metadata/items.parquet", tmp_path / "schema/users.parquet"):
        file.parent.mkdir()
        pq.write_table(events("a"), file)
    assert len(rows_of(tmp_path)) == 2


def test_a_delta_feature_that_is_not_known_is_refused(tmp_path):
    lake = Lake("delta", tmp_path).append(events("a"))
    features = {"readerFeatures": ["fromTheFuture"], "writerFeatures": ["fromTheFuture"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    (lake.path / "_delta_log" / f"{1:020}.json").write_text(json.dumps(protocol))
    with pytest.raises(InputError, match="fromTheFuture"):
        rows_of(lake.path)


def test_equality_deletes_are_refused_by_name(tmp_path):
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record

    lake = Lake("iceberg", tmp_path).append(events("ab"))
    deletes = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"{lake.path}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
        equality_ids=[1],
    )
    with lake.table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    with pytest.raises(InputError, match=r"has equality deletes.*--engine spark"):
        rows_of(lake.path)


def test_an_iceberg_folder_whose_current_version_is_unclear_is_refused(tmp_path):
    lake = Lake("iceberg", tmp_path).append(events("a")).append(events("b"))
    lake.catalog.drop_table(lake.identifier)
    lake.catalog.create_table(lake.identifier, events("c").schema).append(events("c"))
    with pytest.raises(InputError, match="only its catalog knows the current version"):
        rows_of(lake.path)
    assert rows_of(lake.table.metadata_location)["u"].to_pylist() == ["c"]


def test_files_added_to_iceberg_without_field_ids_follow_a_rename(tmp_path):
    lake = Lake("iceberg", tmp_path).append(events("a"))
    pq.write_table(events("b"), tmp_path / "added.parquet")
    lake.table.add_files([str(tmp_path / "added.parquet")])
    lake.table.update_schema().rename_column("u", "user").commit()
    assert rows_of(lake.path)["user"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"table": "db.t"}, "`table` needs `catalog`"),
        ({"catalog": "prod"}, "`catalog` needs `table`"),
        ({"catalog": "prod", "table": "db.t", "path": "t"}, "either `table` or `path`"),
        ({"path": "t", "version": 1, "as_of": "2026-01-01"}, "either `as_of` or `version`"),
        ({"path": "catalog://db.t", "version": 1}, "`version` needs a Delta or Iceberg table"),
        ({"path": "t", "as_of": "yesterday"}, "expected a time"),
        ({"catalog": "postgresql://me:hunter2@db/x", "table": "db.t"}, "expected a catalog's name"),
    ],
)
def test_mistakes_in_the_keys_of_a_table(tmp_path, keys, message):
    with pytest.raises(DefinitionError, match=message) as refusal:
        project(tmp_path, **keys)
    assert "hunter2" not in str(refusal.value)


def test_a_version_of_loose_files_is_refused(tmp_path):
    pq.write_table(events("a"), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="`version` needs a Delta or Iceberg table"):
        counts(project(tmp_path, path="a.parquet", version=1))


def test_a_delta_table_that_is_partitioned_by_bytes_is_refused(tmp_path):
    rows = events("a", day=0).append_column("shard", pa.array([b"\x01"]))
    pytest.importorskip("deltalake").write_deltalake(tmp_path / "t", rows, partition_by=["shard"])
    plan = project(tmp_path, "4d", path="t")

    with pytest.raises(InputError, match="partitioned by the binary column 'shard'"):
        run_backfill(plan.scene("s"), REQUESTS, History(plan))
