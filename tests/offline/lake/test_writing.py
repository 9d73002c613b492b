"""Samples and backfills written to Delta and Iceberg tables, and read back by others and by `Feed`."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import InputError
from skewless.files.places import Place
from skewless.offline.io.lake.stored_types import storable
from skewless.offline.io.lake.writing import TableWriter
from skewless.offline.output.sinks import StagedFiles, date_of_day
from skewless.offline.output.tables import TableOutput
from skewless.pipelines.specs.definitions import DAY_MS
from tests.support.cli import refusal_of, run, summary_of
from tests.support.lake import Lake, rows_of
from tests.support.projects import write_project
from tests.support.sample_runs import feed

FIRST_DAY = 20_000


class Output:
    """A table to write to. `rows` reads it with its format's own library."""

    def __init__(self, kind, folder):
        self.kind, self.format = kind, "delta" if kind == "delta" else "iceberg"
        self.lake = Lake(self.format, folder, "out")
        self.path = "iceberg://prod/db.out" if kind == "catalog" else str(self.lake.path)
        self.options = ["--out", self.path, *([] if kind == "catalog" else ["--format", self.format])]

    @property
    def table(self):
        from pyiceberg.table import StaticTable

        return StaticTable.from_metadata(self.path) if self.kind == "iceberg" else self.lake.table

    def rows(self):
        if self.format == "iceberg":
            return self.table.scan().to_arrow()
        return pa.table(self.table.scan()).cast(pa.schema(self.table.schema().to_arrow()))

    def commits(self):
        return self.table.version() if self.format == "delta" else len(self.table.snapshots())


@pytest.fixture(params=["delta", "iceberg", "catalog"])
def out(request, tmp_path, monkeypatch):
    out = Output(request.param, tmp_path / "lake")
    monkeypatch.chdir(tmp_path)
    if out.kind == "catalog":
        out.lake.set_up_catalog(monkeypatch)
        out.lake.catalog.create_namespace("db")
    return out


@pytest.fixture
def delta(tmp_path):
    return Output("delta", tmp_path / "lake")


def write_shop(folder, per_day=(6, 6, 6), **scene):
    shows = [
        {
            "request_id": f"r{day}.{n}",
            "user": f"u{n % 2}",
            "item": n,
            "position": n,
            "t": (FIRST_DAY + day) * DAY_MS + n,
        }
        for day, count in enumerate([*per_day, 1])
        for n in range(count)
    ]
    clicks = [{**show, "dwell": 1.0, "t": show["t"] + 900} for show in shows[::2]]
    clicks.append({**clicks[-1], "t": clicks[-1]["t"] + DAY_MS})
    items = [{"item": n, "price": n + 0.5, "t": FIRST_DAY * DAY_MS - 1} for n in range(9)]
    write_project(folder, feed(**scene), {"shows": shows, "clicks": clicks, "items": items})
    return ["samples", folder, "--scene", "s"]


def days(first, last):
    return ["--from", date_of_day(FIRST_DAY + first), "--to", date_of_day(FIRST_DAY + last)]


def ids(rows):
    return sorted(rows["request_id"].to_pylist())


def fed(samples, **options):
    """Returns each sample's request, inputs and label, sorted."""
    batches = skewless.Feed(samples, columns=["request_id", "request_time"], batch_size=4, **options)
    return sorted(
        (request, str(time), *dense, label)
        for batch in batches
        for request, time, dense, label in zip(
            *(np.asarray(batch.columns[name]).tolist() for name in ("request_id", "request_time")),
            batch.dense.tolist(),
            batch.labels["clicked"].tolist(),
            strict=True,
        )
    )


def stage(folder, rows, day):
    folder.mkdir()
    pq.write_table(
        storable(rows, None if day is None else date_of_day(day)), folder / f"{folder.name}.parquet"
    )
    files = {f"{folder.name}.parquet": len(rows)}
    return StagedFiles(Place(str(folder)), {"run": folder.name, "files": files, "counts": {}})


def publish(out, folder, rows, day):
    TableOutput(Place.of(out.path), out.format, is_daily=day is not None).publish(
        day, stage(folder, rows, day)
    )


def test_a_day_is_one_commit_and_writing_it_again_replaces_it(out, tmp_path):
    samples = write_shop(tmp_path / "p")
    run(*samples, *out.options, *days(0, 2))
    run(*samples, "--out", tmp_path / "folders", *days(0, 2))
    assert out.commits() == 3
    assert ids(out.rows()) == ids(pq.read_table(tmp_path / "folders")) and len(out.rows()) == 18
    assert fed(out.path) == fed(tmp_path / "folders")
    middle = {"since": (FIRST_DAY + 1) * DAY_MS + 2, "until": (FIRST_DAY + 2) * DAY_MS + 1}
    assert (
        fed(out.path, **middle) == fed(tmp_path / "folders", **middle) and len(fed(out.path, **middle)) == 5
    )

    write_shop(tmp_path / "p", (1, 2, 0))
    run(*samples, "--out", out.path, *days(1, 2))
    assert out.commits() == 5
    assert ids(out.rows()) == ids(rows_of(out.path)) == [*(f"r0.{n}" for n in range(6)), "r1.0", "r1.1"]
    assert {row["date"] for row in out.rows().to_pylist()} == {date_of_day(FIRST_DAY + n) for n in (0, 1)}
    assert not list(out.lake.path.glob("_unfinished*"))
    footer = pq.read_metadata(next(out.lake.path.glob(f"data/date={date_of_day(FIRST_DAY)}/*")))
    verified = footer.row_group(0).column([column.path for column in footer.schema].index("verified"))
    assert "PLAIN" in verified.encodings  # Spark could not read the booleans of an Iceberg table otherwise.


def test_fill_writes_only_the_days_that_are_missing_or_whose_rows_changed_in_a_table(out, tmp_path):
    write_shop(tmp_path / "p")
    times = [(FIRST_DAY + day) * DAY_MS for day in range(3)]
    requests = Lake(out.format, tmp_path / "requests")
    requests.append(pa.table({"user": ["u0"] * 3, "item": [0, 1, 2], "request_time": times}))
    backfill = ["backfill", tmp_path / "p", "--scene", "s", "--rows", requests.path, *out.options, "--fill"]
    assert len(summary_of(*backfill, *days(0, 1))["filled_days"]) == 2
    requests.delete("item = 1")
    filled = summary_of(*backfill, *days(0, 2))["filled_days"]
    assert list(filled) == [str(date_of_day(FIRST_DAY + day)) for day in (1, 2)]
    assert len(summary_of(*backfill, *days(0, 3))["filled_days"]) == 1  # A day that never had rows.
    assert summary_of(*backfill, *days(0, 3))["filled_days"] == {}
    assert sorted(out.rows()["item"].to_pylist()) == [0, 2]


def test_output_without_days_replaces_all_rows_and_columns(out, tmp_path):
    samples = write_shop(tmp_path / "p")
    run(*samples, *out.options)
    write_shop(tmp_path / "p", (2,), features=["price"])
    run(*samples, *out.options, "--engine", "spill")
    run(*samples, "--out", tmp_path / "file.parquet")
    plain = pq.read_table(tmp_path / "file.parquet")
    assert sorted(out.rows().schema.names) == sorted(plain.schema.names) and ids(out.rows()) == ids(plain)
    assert fed(out.path) == fed(tmp_path / "file.parquet")
    assert "not partitioned" in refusal_of(*samples, *out.options, *days(0, 0))
    assert "as it is a table" in refusal_of(*samples, "--out", out.path, "--format", "csv")
    assert "only for Parquet" in refusal_of(*samples, *out.options, "--layout", "request")


def test_a_later_day_may_add_and_lack_columns_but_not_change_their_types(out, tmp_path):
    publish(out, tmp_path / "a", pa.table({"n": [1], "old": ["x"]}), 1)
    publish(out, tmp_path / "b", pa.table({"new.one": [[2.5]], "n": [2]}), 2)
    for rows in (out.rows(), rows_of(out.path)):
        assert rows.sort_by("n").drop_columns("date").to_pylist() == [
            {"n": 1, "old": "x", "new.one": None},
            {"n": 2, "old": None, "new.one": [2.5]},
        ]
    with pytest.raises(InputError, match="column 'n' is int64, and the new rows have string"):
        publish(out, tmp_path / "c", pa.table({"n": ["3"]}), 1)
    assert len(out.rows()) == 2 and len(list(out.lake.path.glob("data/**/*.parquet"))) == 2


def test_columns_that_pass_through_a_backfill_keep_their_values(out, tmp_path):
    write_shop(tmp_path / "p")
    passed = {
        "small": pa.array([-3], pa.int8()),
        "huge": pa.array([2**64 - 1], pa.uint64()),
        "kind of": pa.array(["a"]).dictionary_encode(),
        "money": pa.array([Decimal("1.50")]),
        "local": pa.array([datetime.datetime(2026, 1, 2, 3)], pa.timestamp("ns")),
        "nested": pa.array([{"at": [datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC)]}]),
        "scores": pa.array([[("a", 1.5)]], pa.map_(pa.string(), pa.float64())),
    }
    rows = pa.table({"user": ["u0"], "item": [3], "request_time": [FIRST_DAY * DAY_MS], **passed})
    pq.write_table(rows, tmp_path / "rows.parquet")
    backfill = ["backfill", tmp_path / "p", "--scene", "s", "--rows", tmp_path / "rows.parquet", *out.options]
    assert summary_of(*backfill)["rows"] == 1
    for written in (out.rows(), rows_of(out.path)):
        assert written.select(list(passed)).to_pylist() == pa.table(passed).to_pylist()
        assert written["double"].to_pylist() == [7.0]
    pq.write_table(rows.append_column("exact", pa.array([1], pa.timestamp("ns"))), tmp_path / "rows.parquet")
    assert "cannot hold column 'exact'" in refusal_of(*backfill)


def test_a_run_that_fails_before_a_commit_changes_nothing_and_is_resumed(out, tmp_path, monkeypatch):
    samples = write_shop(tmp_path / "p")
    run(*samples, *out.options, *days(0, 2))
    write_shop(tmp_path / "p", (1, 1, 1))
    merged = TableWriter._merged_schema

    def fail_once_day_1_is_moved_in(self, snapshot, stored, date):
        if len(list(out.lake.path.glob(f"data/date={date_of_day(FIRST_DAY + 1)}/*"))) > 1:
            raise OSError("the store is down")
        return merged(self, snapshot, stored, date)

    with monkeypatch.context() as patch:
        patch.setattr(TableWriter, "_merged_schema", fail_once_day_1_is_moved_in)
        assert "the store is down" in refusal_of(*samples, *out.options, *days(0, 2))
    assert len(out.rows()) == len(fed(out.path)) == 1 + 6 + 6
    assert summary_of(*samples, *out.options, *days(0, 2))["resumed_days"] == 1
    assert ids(out.rows()) == ["r0.0", "r1.0", "r2.0"]


def test_a_job_that_fails_makes_no_table(out, tmp_path):
    samples = write_shop(tmp_path / "p")
    (tmp_path / "p/shows.jsonl").write_text("{broken\n")
    for more in ([], days(0, 0)):
        refusal_of(*samples, *out.options, *more)
        assert not out.lake.path.exists()


def test_writers_at_once_leave_each_day_once(out, tmp_path):
    def write(number):
        publish(out, tmp_path / f"w{number}", pa.table({"writer": [number] * 2}), number % 3)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    rows = out.rows().sort_by("date").to_pylist()
    assert [(row["date"].day - 1, row["writer"] % 3) for row in rows] == [(n // 2, n // 2) for n in range(6)]
    table = TableOutput(Place.of(out.path), out.format, is_daily=True)
    assert [table.manifest_of(day)["run"] for day in range(3)] == [f"w{row['writer']}" for row in rows[::2]]


def test_other_peoples_tables_and_folders_are_not_replaced(out, tmp_path):
    samples = write_shop(tmp_path / "p")
    out.lake.append(pa.table({"theirs": [1]}))
    assert "rows that Skewless did not write" in refusal_of(*samples, *out.options)
    assert "is inside the table" in refusal_of(*samples, "--out", out.lake.path / "data/samples.parquet")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_text("mine")
    assert "holds other files" in refusal_of(*samples, "--out", tmp_path / "notes", "--format", out.format)


def test_a_table_of_a_catalog_is_not_written_behind_its_back(tmp_path, monkeypatch):
    out, samples = Output("catalog", tmp_path / "lake"), write_shop(tmp_path / "p")
    monkeypatch.chdir(tmp_path)
    out.lake.set_up_catalog(monkeypatch)
    assert "Namespace" in refusal_of(*samples, *out.options)
    out.lake.catalog.create_namespace("db")
    run(*samples, *out.options)
    assert "belongs to a catalog" in refusal_of(*samples, "--out", out.lake.path)


@pytest.mark.parametrize("out", ["delta", "catalog"], indirect=True)  # pyiceberg changes no other table.
def test_a_feed_follows_deletes_and_compaction_and_its_cursor_outlasts_them(out, tmp_path):
    samples = write_shop(tmp_path / "p")
    run(*samples, *out.options, *days(0, 1))
    before, cursor = fed(out.path), skewless.Feed(out.path).cursor()
    run(*samples, *out.options, *days(1, 1))
    out.lake.delete("user = 'u1'")  # Writes each file again, without the samples' metadata.
    assert fed(out.path) == [row for row in before if int(row[0][-1]) % 2 == 0]
    run(*samples, *out.options, *days(2, 2))
    assert [row[0] for row in fed(out.path, cursor=cursor)] == [f"r2.{n}" for n in range(6)]


def test_a_day_that_was_deleted_or_rolled_back_has_no_manifest(delta, tmp_path):
    def run_of_day():
        manifest = TableOutput(Place.of(delta.path), "delta", is_daily=True).manifest_of(1)
        return manifest and manifest["run"]

    for name in "ab":
        publish(delta, tmp_path / name, pa.table({"n": [1, 2]}), 1)
    delta.lake.delete("n = 1")
    delta.table.create_checkpoint()
    assert run_of_day() == "b"
    delta.table.restore(1)
    assert run_of_day() is None
    publish(delta, tmp_path / "c", pa.table({"n": [1]}), 1)
    delta.lake.delete("n = 1")
    assert run_of_day() is None


def test_delta_files_have_statistics_that_other_readers_can_skip_by(delta, tmp_path):
    run(*write_shop(tmp_path / "p"), *delta.options, *days(0, 2))
    last = datetime.datetime.fromtimestamp((FIRST_DAY + 2) * 86_400, datetime.UTC)
    assert len(delta.table.file_uris(file_pruning_predicate=f"request_time >= '{last.isoformat()}'")) == 1
    assert len(pa.table(delta.table.scan(predicate="item = 5"))) == 3


def test_a_delta_table_with_constraints_is_refused(delta, tmp_path):
    publish(delta, tmp_path / "a", pa.table({"n": [1]}), None)
    delta.table.alter.add_constraint({"positive": "n > 0"})
    with pytest.raises(InputError, match="constraints"):
        publish(delta, tmp_path / "b", pa.table({"n": [-1]}), None)


def test_a_feed_leaves_out_the_rows_of_a_delete_file(tmp_path, monkeypatch):
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record

    out = Output("catalog", tmp_path / "lake")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("skewless.offline.io.writers.files._SAMPLES_PER_ROW_GROUP", 4)
    out.lake.set_up_catalog(monkeypatch)
    out.lake.catalog.create_namespace("db")
    run(*write_shop(tmp_path / "p"), *out.options)
    before, (task,), positions = fed(out.path), out.table.scan().plan_files(), [0, 3, 4, 18]
    gone = out.rows()["request_id"].take(positions).to_pylist()
    pq.write_table(pa.table({"file_path": [task.file.file_path] * 4, "pos": positions}), "deletes.parquet")
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=str(tmp_path / "deletes.parquet"),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=4,
        file_size_in_bytes=1,
    )
    with out.table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    assert fed(out.path) == [row for row in before if row[0] not in gone] and len(fed(out.path)) == 15
