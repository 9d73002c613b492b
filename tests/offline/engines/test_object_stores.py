"""Against a real server on loopback."""

import json
import multiprocessing
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from skewless import Feed
from skewless.files import folders
from skewless.files.places import Place
from tests.support.cli import refusal_of, run, summary_of
from tests.support.engines import need_spark
from tests.support.raw_files import read_raw
from tests.support.s3_server import BUCKET, s3_server
from tests.support.shop import DAYS, backfill_command, rows_in, samples_command
from tests.support.training import numbers_in, project, write_numbered

pytestmark = pytest.mark.slow

ROOT = f"s3://{BUCKET}"
SOURCES = [f"--source={name}={ROOT}/data/{name}" for name in ("shows", "items")]
SOURCES += [f"--source=clicks={ROOT}/data/cl?cks/*.parquet"]


@pytest.fixture(scope="module", autouse=True)
def uploaded(shop, tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")):
        filesystem, _ = Place.of(ROOT).resolved()
        for name in ("data", "state/logs", "state/archive", "state/plans", "state/skewless-state.json"):
            target = f"{BUCKET}/{name}"
            fs.copy_files(str(shop / name), target, destination_filesystem=filesystem, use_threads=False)
        files = {str(file.relative_to(shop / "data")) for file in shop.glob("data/*/*")}
        assert files <= Place.of(f"{ROOT}/data").entries(recursive=True).keys(), "the server lost an upload"
        yield


def downloaded(uri) -> pa.Table:
    filesystem, path = Place.of(uri).resolved()
    return pq.read_table(path, filesystem=filesystem, partitioning=None)


@pytest.mark.parametrize("options", [[], ["--engine", "spill"]], ids=["in_memory", "spilled"])
def test_sources_logs_and_output_may_be_uris(shop, tmp_path, options):
    run(*samples_command(shop, tmp_path / "local", "--state", shop / "state"))

    run(*samples_command(shop, f"{ROOT}/samples.parquet", "--state", f"{ROOT}/state", *SOURCES, *options))

    assert downloaded(f"{ROOT}/samples.parquet").equals(pq.read_table(tmp_path / "local"))


def test_check_reads_and_reports_there(shop):
    run("check", shop, "--scene", "s", "--state", f"{ROOT}/state", "--out", f"{ROOT}/report", *SOURCES)

    assert json.loads(Place.of(f"{ROOT}/report/report.json").read_bytes())["rows"] == 450


def test_executors_read_and_write_there(shop, tmp_path):
    """In a process of its own, as Spark's workers have the environment that it was started in."""
    need_spark()
    run(*backfill_command(shop, tmp_path / "local"))
    command = backfill_command(shop, f"{ROOT}/spark", *SOURCES, "--engine", "spark", "--master", "local[2]")

    finished = subprocess.run([sys.executable, "-m", "skewless", *command], capture_output=True, text=True)

    assert finished.returncode == 0, finished.stderr
    assert rows_in(downloaded(f"{ROOT}/spark")) == rows_in(tmp_path / "local")


def send_share(feed, worker, workers, results):
    try:
        results.put([n for batch in feed.batches(worker=worker, workers=workers) for n in numbers_in(batch)])
    except Exception as error:
        results.put([repr(error)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("start_method", "workers"), [("fork", 4), ("spawn", 1)])
def test_workers_of_a_data_loader_read_a_feed_beside_their_parent(tmp_path, start_method, workers):
    write_numbered(
        project(tmp_path / "project"), tmp_path / "s", *(range(n, n + 300) for n in range(0, 6000, 300))
    )
    filesystem, _ = Place.of(ROOT).resolved()
    fs.copy_files(str(tmp_path / "s"), f"{BUCKET}/{start_method}", destination_filesystem=filesystem)
    feed, context = Feed(f"{ROOT}/{start_method}", batch_size=100), multiprocessing.get_context(start_method)
    results = context.Queue()
    assert len(feed.arrays()) == 6000  # The parent now has open connections.

    children = [
        context.Process(target=send_share, args=(feed, worker, workers, results), daemon=True)
        for worker in range(workers)
    ]
    for child in children:
        child.start()
    own = numbers_in(feed.arrays())
    shares = [number for _ in children for number in results.get(timeout=120)]

    assert sorted(shares, key=str) == sorted(own, key=str) == sorted(range(6000), key=str)


def test_a_day_that_is_half_replaced_reads_as_it_was(shop, monkeypatch):
    command = backfill_command(shop, f"{ROOT}/daily", "--from", DAYS[0], "--to", DAYS[1])
    run(*command)
    rows, write_text = rows_in(read_raw(f"{ROOT}/daily")), folders.write_text

    def failing(text, place):
        if DAYS[1] in place.path:
            raise KeyboardInterrupt
        write_text(text, place)

    with monkeypatch.context() as patch:
        patch.setattr(folders, "write_text", failing)
        run(*command, status=130)

    assert rows_in(read_raw(f"{ROOT}/daily")) == rows
    assert summary_of(*command)["resumed_days"] == 1
    assert len(downloaded(f"{ROOT}/daily")) == len(rows)


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("out", [f"--source=shows={ROOT}/nowhere"], f"no such file or folder: {ROOT}/nowhere"),
        ("out", [f"--source=shows={ROOT}/data/*.csv"], "no file matches"),
        ("data/shows/more.parquet", SOURCES, "would overwrite or mix with the input"),
        ("state", [], "it is a folder"),
    ],
)
def test_what_cannot_be_used_is_refused(shop, out, options, message):
    assert message in refusal_of(*backfill_command(shop, f"{ROOT}/{out}", *options))
