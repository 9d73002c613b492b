"""A day reads only what it needs, and nothing that happens to the index changes a result."""

import os
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.feature_defs.plan.records import Location
from skewless.offline.index import readings
from skewless.offline.io.listing import distinct_files
from skewless.offline.io.readers.by_format import read_file
from skewless.offline.io.readers.line_runs import cut_lines
from skewless.offline.lookup import history, state_reader
from skewless.pipelines.formats.archive import segments
from tests.offline.daily.test_same_as_full_run import serve
from tests.support.cli import refusal_of, run, summary_of
from tests.support.days import DAY_MS, day_of, days_from, definitions, job, traffic, write_days
from tests.support.shop import START_MS, rows_in

pytestmark = pytest.mark.usefixtures("small_parts")


@pytest.fixture
def read(monkeypatch):
    """Counts the rows of sources, the frames of logs and the commits that jobs read."""
    counts = Counter()

    def count(module, name, what, size):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: counts.update({what: size(*given)}) or real(*given))

    count(history, "type_batch", "rows", lambda leaf, batch, *_: batch.length)
    count(readings, "type_batch", "indexed", lambda leaf, batch: batch.length)
    count(state_reader, "decode_batch", "frames", lambda *_: 1)
    count(segments, "decode_commit", "commits", lambda *_: 1)
    return counts


@pytest.mark.parametrize(
    ("name", "layout"), [("backfill", "one/csv"), ("logged", "files/csv"), ("check", "dt/parquet")]
)
@pytest.mark.slow
def test_a_day_reads_no_more_with_three_times_the_history(tmp_path, monkeypatch, read, name, layout):
    found = []
    for days in (8, 24):
        folder = write_days(tmp_path / str(days), traffic(days), layout, definitions(id="id"))
        serve(folder, monkeypatch)
        for _ in range(2):
            read.clear()
            run(*job(name, folder), "--out", folder / "out", "--from", day_of(days - 2))
        found.append(read.copy())

    short, long = found
    assert (
        short["rows"] and not long["indexed"] and (name == "backfill" or short["frames"] * short["commits"])
    )
    assert all(long[what] <= 1.3 * short[what] for what in long), found


def test_only_the_end_of_a_file_that_was_appended_to_is_indexed_again(tmp_path, read):
    command = [*job("backfill", tmp_path), "--out", tmp_path / "out", *days_from(0, 1), "--fill"]
    write_days(tmp_path, traffic(20), "one/csv")
    run(*command)
    whole = read.pop("indexed")

    with open(tmp_path / "data/views/all.csv", "a") as file:
        file.write(f"999,u1,5,{START_MS + DAY_MS + 5},{START_MS + DAY_MS + 5}\n")

    assert list(summary_of(*command)["filled_days"]) == [day_of(1)]
    assert 0 < read["indexed"] < whole / 10


def test_a_file_that_keeps_its_size_and_time_is_still_seen_to_change(tmp_path):
    write_days(tmp_path, traffic(5), "files/csv")
    command, file = [*job("backfill", tmp_path), "--from", day_of(4)], tmp_path / "data/views/20250301.csv"
    run(*command, "--out", tmp_path / "before")
    status, first = file.stat(), traffic(5)["views"][1]["t"]

    file.write_text(file.read_text().replace(f",1,{first}", f",1,{first + 3 * DAY_MS}"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    run(*command, "--out", tmp_path / "after")
    assert rows_in(tmp_path / "after") != rows_in(tmp_path / "before")


def test_only_its_owner_can_read_the_index(tmp_path, monkeypatch):
    monkeypatch.setenv("SKEWLESS_INDEX", str(index := tmp_path / "index"))
    write_days(tmp_path, traffic(2), "dt/csv")

    run(*job("backfill", tmp_path), "--out", tmp_path / "out", "--from", day_of(1))

    assert {path.stat().st_mode & 0o777 for path in [index, *index.iterdir()]} == {0o700, 0o600}


@pytest.mark.parametrize("fate", ["lost", "torn", "unwritable"])
def test_an_index_that_is_gone_costs_only_time(tmp_path, monkeypatch, fate):
    monkeypatch.setenv("SKEWLESS_INDEX", str(index := tmp_path / "index"))
    serve(write_days(tmp_path, traffic(4), "dt/csv", definitions(id="id")), monkeypatch)
    command = [*job("logged", tmp_path), *days_from(1, 2)]
    run(*command, "--out", tmp_path / "out")

    for number, entry in enumerate(sorted(index.iterdir())):
        if fate == "torn":
            entry.write_bytes(entry.read_bytes()[:-8])
        elif number % 2:
            entry.unlink()
    if fate == "unwritable":
        monkeypatch.setenv("SKEWLESS_INDEX", str(tmp_path / "skewless.yaml/index"))

    summary = summary_of(*command, "--out", tmp_path / "out", "--fill")
    run(*command, "--out", tmp_path / "again")
    assert summary["filled_days"] == {} and rows_in(tmp_path / "again") == rows_in(tmp_path / "out")
    assert any("set SKEWLESS_INDEX" in warning for warning in summary["warnings"]) == (fate == "unwritable")


@pytest.mark.parametrize("layout", ["files/csv", "files/parquet"])
@pytest.mark.parametrize(
    ("time", "cause"), [(lambda ms: ms // 1000, "1970"), (lambda ms: f"at {ms}", "not a time")]
)
def test_a_file_whose_times_cannot_be_read_is_not_passed_over(tmp_path, layout, time, cause):
    rows = traffic(5)
    rows["views"] = [row | {"t": time(row["t"])} if row["id"] >= 4 * 24 else row for row in rows["views"]]
    write_days(tmp_path, rows, layout)

    message = refusal_of(*job("backfill", tmp_path), "--out", tmp_path / "out", "--from", day_of(4))

    assert "20250305" in message and cause in message


@pytest.mark.parametrize("layout", ["files/csv", "files/parquet"])
def test_a_column_that_only_later_files_have_is_null_as_in_a_full_run(tmp_path, layout):
    rows = traffic(6)
    for row in rows["views"][: 5 * 24]:
        del row["seconds"]
    for row in rows["rows"][: 5 * 48]:
        del row["note"]
    write_days(tmp_path, rows, layout)
    run(*job("backfill", tmp_path), "--out", tmp_path / "whole")

    run(*job("backfill", tmp_path), "--out", tmp_path / "days", "--from", day_of(1))

    assert rows_in(tmp_path / "days") == rows_in(pq.read_table(tmp_path / "whole")[48:96])


@pytest.mark.parametrize(
    ("name", "head", "line"),
    [
        ("a.csv", '\ufeffA "title\n\nk,v\n', '{n},"two\n{n},""lines"""\r\n'),
        ("a.tsv", "k\tv\n", '{n}\t5" disk\n'),
        ("a.jsonl", "", '{{"k": {n}, "v": "é"}}\n\n'),
    ],
)
def test_the_runs_of_a_text_file_have_its_rows_and_line_numbers(tmp_path, name, head, line):
    (tmp_path / name).write_text(head + "".join(line.format(n=n) for n in range(900)).rstrip(), newline="")
    (file,), location = distinct_files([str(tmp_path / name)]), Location()

    def rows(run):
        batches = read_file(file, location, ["k", "v"], everything=True, run=run)
        return [
            (b.locate(n), row)
            for b in batches
            for n, row in enumerate(pa.table({c: b.as_given(c) for c in "kv"}).to_pylist())
        ]

    runs = cut_lines(file, location, ["k", "v"])
    assert len(runs) > 3 and len(rows(None)) == 900
    assert [row for run in runs for row in rows(run)] == rows(None)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([[1, 2], [2, 1], [], None, [1, None], [1, 2]]),
        pa.array([{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": None, "b": None}, None, {"a": 1, "b": 2}]),
        pa.array([[("a", 1)], [("a", 2)], [("b", 1)], [("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([b"\xff", b"", None, b"\xff"]),
        pa.array([0.5, 0.0, None, 0.5], pa.float32()),
        pa.array([1, 2, None, 1], pa.decimal128(9, 2)),
        pa.array([True, False, None, True]),
        pa.array([1, 0, None, 1], pa.date32()),
        pa.array(["a", "b", None, "a"]).dictionary_encode(),
    ],
    ids=lambda values: str(values.type),
)
def test_a_column_that_passes_through_is_hashed_by_its_values(values):
    hashes = readings._value_hashes(values).tolist()

    assert len(set(hashes)) == len(values) - 1 and hashes[0] == hashes[-1]
    assert readings._value_hashes(values[1:]).tolist() == hashes[1:]


@pytest.mark.parametrize("layout", ["files/csv", "files/parquet"])
def test_the_share_of_bad_rows_is_one_of_the_whole_source(tmp_path, layout):
    rows = traffic(20)
    for row in rows["views"]:
        row["seconds"] = "bad" if row["id"] in (100, 101, 102) else str(row["seconds"])
    command = [*job("backfill", tmp_path), "--out", tmp_path / "out", "--from", day_of(4)]

    write_days(tmp_path, rows, layout, definitions(max_bad_rows=0.01))
    assert summary_of(*command)["bad_rows"] == {"views": 3}
    write_days(tmp_path, rows, layout, definitions(max_bad_rows=0.005))
    assert "more than `max_bad_rows: 0.005` allows" in refusal_of(*command)
