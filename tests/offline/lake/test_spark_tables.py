"""Tables that Spark's own libraries wrote give the rows that Spark reads. See `write_spark_tables.py`."""

import json
import pickle
import tarfile
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from skewless.errors import InputError
from skewless.feature_defs.plan.records import Location
from skewless.offline.engines.interface import ScanSpec
from skewless.offline.engines.time_ranges import Span
from skewless.offline.inputs.pinned_tables import TablePins
from skewless.pipelines.specs.definitions import DAY_MS, Source, TimeColumn
from tests.support.lake import rows_of

TABLES = [
    "delta_plain",
    "delta_by_name",
    "delta_by_id",
    "iceberg_v1",
    "iceberg_v2",
    "iceberg_v3",
]
JANUARY_2_MS = 1_767_312_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The tables are now in another folder than the one that their metadata names."""
    folder = tmp_path_factory.mktemp("spark") / "a b é"
    with tarfile.open(Path(__file__).with_name("spark_tables.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def spark_rows(folder, name):
    versions = json.loads((folder / f"{name}.json").read_text())
    return {version: sorted(rows, key=lambda row: row["id"]) for version, rows in versions.items()}


def as_spark_prints(value):
    if isinstance(value, dict):
        return {key: as_spark_prints(one) for key, one in value.items() if one is not None}
    if isinstance(value, list):
        is_map = isinstance(value[0], tuple)
        return as_spark_prints(dict(value)) if is_map else list(map(as_spark_prints, value))
    if isinstance(value, datetime):
        assert value.tzinfo is not None
        return value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    return value.isoformat() if isinstance(value, date) else value


def our_rows(path, **settings):
    return [as_spark_prints(row) for row in rows_of(path, **settings).sort_by("id").to_pylist()]


@pytest.mark.parametrize("name", [*TABLES, "delta_widened"])
def test_every_version_has_the_rows_that_spark_reads(folder, name):
    versions = spark_rows(folder, name)
    assert len(versions) >= 5
    for version, rows in versions.items():
        assert our_rows(folder / name, version=version) == rows
    assert our_rows(folder / name) == rows


def test_a_tag_names_a_snapshot(folder):
    first, *_ = spark_rows(folder, "iceberg_v2").values()
    assert our_rows(folder / "iceberg_v2", version="first") == first
    with pytest.raises(InputError, match=r"no snapshot, tag or branch 'frist'.*first"):
        rows_of(folder / "iceberg_v2", version="frist")


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("by_day", [False, True])
def test_splits_of_one_row_keep_a_span_and_skip_files_outside_it(folder, name, by_day):
    time = (("ts", "day") if name == "delta_plain" else ("at", "dt"))[by_day]
    leaf = Source("events", "events", {}, TimeColumn(time, "ms"))
    spec = ScanSpec(["id", time], 8, leaf=leaf, span=Span(JANUARY_2_MS, JANUARY_2_MS + DAY_MS - 1))
    (table,), _ = TablePins().open(Location((str(folder / name),)))
    batches = [batch for split in pickle.loads(pickle.dumps(table.splits(spec, 8))) for batch in split.read()]
    assert all(batch.length <= 1 and set(batch.columns) == {"id", time} for batch in batches)
    ids = [id for batch in batches for id in batch.as_given("id").to_pylist()]
    *_, newest = spark_rows(folder, name).values()
    assert {4, 5, 7} <= set(ids) <= {row["id"] for row in newest if row["id"] < 12}
    assert len(ids) == len(set(ids))


def test_a_row_is_named_by_its_place_in_the_file_with_the_deleted_rows(folder):
    (table,), _ = TablePins().open(Location((str(folder / "delta_by_id"),)))
    batches = [batch for split in table.splits(ScanSpec(["id"], 8), 1 << 20) for batch in split.read()]
    oldest = max(batches, key=lambda batch: batch.length)
    ids = oldest.as_given("id").to_pylist()
    assert ids == [4, 5, 7, 8, 10, 11]
    assert [oldest.locate(row).rpartition(", row ")[2] for row in range(6)] == [str(id + 1) for id in ids]


def test_orc_data_files_are_refused_by_name(folder):
    with pytest.raises(InputError, match=r"has ORC files.*--engine spark"):
        rows_of(folder / "iceberg_orc")
