"""What is read, kept and refused of a source of snapshots."""

import pyarrow as pa
import pytest

import skewless
from skewless.errors import DefinitionError, InputError
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json
from skewless.offline.engines.interface import Piece
from skewless.offline.engines.spill import SpillEngine
from skewless.offline.engines.time_ranges import Span
from skewless.offline.inputs import splits
from skewless.offline.lookup.history import History
from tests.support.projects import write_project
from tests.support.snapshots import DAY, HOUR, START, World, date_of, price_project, write_prices, write_table


def write_month(folder, size):
    """Item d changes its price on day d."""
    for day in range(30):
        write_prices(folder, day, {item: float(0 < item <= day) for item in range(size)})


def test_a_day_reads_the_same_few_snapshots_however_many_are_kept(tmp_path, monkeypatch):
    write_month(tmp_path, 40)
    plan, read, read_file = price_project(tmp_path, delay="26h"), [], splits.read_file

    def spy(file, location, paths, **options):
        read.append((file.partitions["dt"], "price" in paths))
        return read_file(file, location, paths, **options)

    monkeypatch.setattr(splits, "read_file", spy)
    History(plan).scan(plan.source("items"), Span(START + 20 * DAY, START + 21 * DAY - 1))
    assert [date for date, is_whole in read if is_whole] == [date_of(18), date_of(19)]
    assert min(date for date, _ in read) == date_of(17)


@pytest.mark.parametrize("task_bytes", [1 << 26, 1 << 17], ids=["a snapshot fits in a task", "it does not"])
def test_only_what_changed_is_shuffled_and_kept(tmp_path, task_bytes):
    write_month(tmp_path, 2000)
    plan, sent = price_project(tmp_path, columns={"item": "int64", "price": "float64", "dt": "string"}), []

    class Counting(SpillEngine):
        def each(self, items, task, partitions):
            def counted(number, item):
                for output in task(number, item):
                    sent.extend([len(output.value.first)] if isinstance(output, Piece) else [])
                    yield output

            return super().each(items, counted, partitions)

    if task_bytes < 1 << 26:
        for file in (tmp_path / "items").glob("*/*.parquet"):
            pa.parquet.write_table(pa.parquet.ParquetFile(file).read(), file, row_group_size=500)
    scan = History(plan, engine=Counting(tmp_path, task_bytes)).scan(plan.source("items"))
    assert (sum(sent), scan.count) == (2000 + 29, 2000 + 2 * 29)


def test_a_snapshot_of_which_where_keeps_nothing_has_no_rows(tmp_path, prices):
    for day, price in enumerate([5, 0, 6]):
        write_prices(tmp_path, day, {1: price})
    found, warnings = prices(price_project(tmp_path, where="price > 0"), 1, range(3))
    assert (found, "no row is kept of the snapshot of 2025-03-02" in warnings) == ([5, None, 6], True)


def test_a_time_made_of_two_folders(tmp_path, prices):
    for hour, price in [(3, 1.0), (11, 2.0), (13, 3.0)]:
        folder = tmp_path / "items" / "day=20250301" / f"hr={hour:02}"
        write_table(folder / "a.parquet", pa.table({"item": [1], "price": [price]}))
    columns = {"item": "int64", "price": "float64", "at": {"type": "string", "expr": "concat(day, hr)"}}
    plan = price_project(tmp_path, columns=columns, time={"column": "at", "format": "%Y%m%d%H"})
    assert prices(plan, 1, [-1, 0, 1]) == ([None, 2, 3], "")


def test_a_folder_whose_time_cannot_be_read_is_reported(tmp_path, prices):
    write_prices(tmp_path, 0, {1: 1})
    write_table(tmp_path / "items/dt=latest/a.parquet", pa.table({"item": [1], "price": [2.0]}))
    with pytest.raises(InputError, match=r"dt=latest/a\.parquet.*'latest'"):
        prices(price_project(tmp_path), 1, [0])


@pytest.mark.parametrize("apart_ms", [1000, 5 * HOUR])
def test_a_time_of_each_rows_own_is_refused(tmp_path, prices, apart_ms):
    for day in range(2):
        table = pa.table({"item": [1, 2], "price": [1.0, 2.0], "updated": [START, START + apart_ms]})
        write_table(tmp_path / "items" / f"dt={date_of(day)}" / "a.parquet", table)
    with pytest.raises(InputError, match=r"dt=2025-03-01 has rows of .* time of a whole snapshot"):
        prices(price_project(tmp_path, time={"column": "updated", "unit": "ms"}), 1, [1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"topic": "items"}, "a topic cannot say when a snapshot is whole"),
        ({"deleted": "price < 0"}, "deleted by its absence"),
        ({"kind": "table", "max_shrink": 0.9}, "only snapshots"),
        ({"kind": "changelog", "time": None}, "a change log needs `time`"),
    ],
)
def test_keys_that_do_not_fit(tmp_path, source, message):
    with pytest.raises(DefinitionError, match=message):
        price_project(tmp_path, **source)


def test_a_union_of_snapshots_and_a_table_is_refused(tmp_path):
    kinds = {"a": "snapshots", "b": "table"}
    sources = {
        name: {"kind": kind, "time": "dt", "columns": {"item": "int64"}} for name, kind in kinds.items()
    }
    with pytest.raises(DefinitionError, match="'a' is snapshots, 'b' is table"):
        write_project(tmp_path, {"sources": {**sources, "both": {"union": ["a", "b"]}}})


def test_with_no_time_it_is_a_table(tmp_path):
    plans = [price_project(tmp_path, kind=kind, time=None) for kind in ("snapshots", "table")]
    assert plans[0].fingerprint == plans[1].fingerprint


def test_live_rows_are_refused(tmp_path):
    refused = pytest.raises(InputError, match="load them with `skewless materialize`")
    with skewless.Online(price_project(tmp_path), tmp_path / "state") as online, refused:
        online.ingest("items", [{"dt": date_of(0), "item": 1, "price": 1.0}])


@pytest.mark.parametrize("seed", range(4))
def test_a_saved_plan_keeps_its_rules(tmp_path, seed):
    plan = World(tmp_path, seed).plan
    assert plan_from_json(plan_to_json(plan)) == plan
