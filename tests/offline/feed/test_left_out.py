"""Rows that must not be trained on: those that could not be rebuilt as served, and superseded revisions."""

import json
import random
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless import Feed, InputError, SkewlessWarning
from skewless.offline.io.writers.files import write_table
from tests.offline.feed.test_feed import FORMATS, as_a_loader_would, flat, read, serve_traffic
from tests.offline.io.test_tfrecord import examples
from tests.support.cli import summary_of
from tests.support.projects import write_project
from tests.support.tampering import tamper
from tests.support.training import definitions, numbers_in, request_ms, traffic, with_verified

pytestmark = pytest.mark.filterwarnings("ignore:.*samples are left out")

BACKFILLED, JOINED, STREAMED = {"plans": {}}, {"plans": {"0123": 1}}, {}


@pytest.mark.parametrize("seed", range(12))
def test_every_way_of_reading_leaves_out_just_the_unverified_samples_that_had_logs(plan, tmp_path, seed):
    rng = random.Random(seed)
    wanted, unverified = [], []
    for start in range(0, 150, 30):
        about, share = rng.choice([BACKFILLED, JOINED, STREAMED]), rng.choice([0, 0.3, 0.3, 1])
        numbers = range(start, start + 30)
        good = {n for n in numbers if about != BACKFILLED and rng.random() >= share}
        samples = with_verified(plan, numbers, good.__contains__, about)
        write_table(samples, tmp_path / f"{start:03d}.parquet", rng.choice(FORMATS))
        for n in numbers:
            (wanted if n in good or about == BACKFILLED else unverified).append(n)
    ranks, workers = rng.randint(1, 3), rng.randint(1, 3)
    options = {"batch_size": rng.choice([2, 7]), "buffer_rows": 40}
    feed = Feed(tmp_path, **options)

    def epoch(feed):
        return [as_a_loader_would(feed, 0, workers, rank=rank, world_size=ranks) for rank in range(ranks)]

    by_rank = epoch(feed)

    assert sorted(flat(map(numbers_in, flat(by_rank)))) == numbers_in(feed.arrays()) == wanted
    assert (feed.samples, feed.left_out.get("unverified", 0)) == (len(wanted), len(unverified))
    assert {len(batches) for batches in by_rank} == {feed.steps(ranks)}
    resumed = Feed(tmp_path, **options, cursor=feed.cursor(by_rank[0][0].position))
    for rest, whole in zip(epoch(resumed), by_rank, strict=True):
        assert list(map(numbers_in, rest)) == list(map(numbers_in, whole[1:]))
    for part, numbers in zip(feed.split(request_ms(75)), (range(75), range(75, 150)), strict=True):
        assert sorted(flat(read(part))) == [n for n in wanted if n in numbers]
        assert part.left_out.get("unverified", 0) == sum(n in numbers for n in unverified)
    assert numbers_in(Feed(tmp_path, keep_unverified=True).arrays()) == list(range(150))


def test_the_count_is_told_and_holds_for_a_file_without_statistics(plan, tmp_path):
    samples = with_verified(plan, range(9), lambda n: None if n == 4 else n > 1, JOINED)
    pq.write_table(samples, tmp_path / "samples.parquet", write_statistics=False)

    with pytest.warns(SkewlessWarning, match="3 of 9 samples are left out"):
        feed = Feed(tmp_path, shuffle=False)

    assert read(feed) == [[2, 3, 5, 6, 7, 8]]


def test_an_epoch_that_began_with_unverified_samples_resumes_only_with_them(plan, tmp_path):
    write_table(with_verified(plan, range(9), lambda n: n > 1, JOINED), tmp_path / "samples.parquet")
    began = Feed(tmp_path, batch_size=4, keep_unverified=True)
    cursor = began.cursor(next(iter(began)).position)

    assert read(Feed(tmp_path, batch_size=4, keep_unverified=True, cursor=cursor)) == read(began)[1:]
    with pytest.raises(InputError, match="keep_unverified"):
        read(Feed(tmp_path, batch_size=4, cursor=cursor))


def test_of_eager_samples_only_the_last_revision_is_read(plan, tmp_path):
    def write(name, numbers, ids, revisions, withdrawn=()):
        samples = with_verified(plan, numbers, lambda n: True, STREAMED)
        weights = [0.0 if n in withdrawn else 1.0 + n % 5 for n in numbers]
        samples = samples.set_column(samples.column_names.index("weight"), "weight", [weights])
        marks = {"sample_id": list(ids), "revision": revisions, "correction": [r > 0 for r in revisions]}
        for column, values in marks.items():
            samples = samples.append_column(column, pa.array(values))
        write_table(samples, tmp_path / name)

    write("first.parquet", range(4), "abcd", [0, 0, 0, 0])
    assert Feed(tmp_path).samples == 4
    write("second.parquet", range(4, 8), "aabe", [2, 1, 1, 1], withdrawn=[6])

    feed = Feed(tmp_path)

    assert (numbers_in(feed.arrays()), feed.left_out) == ([2, 3, 4, 7], {"superseded": 4})
    assert Feed(tmp_path, columns=["correction"]).samples == 8


@pytest.fixture(scope="module")
def tampered(tmp_path_factory):
    """The `samples` command for a state that served item 0 at a price which the archive never had."""
    folder, defined = tmp_path_factory.mktemp("tampered"), definitions()
    defined["groups"]["item_profile"]["stage"] = "impression"
    plan = write_project(folder / "project", defined, traffic())
    with skewless.Online(plan, folder / "state", clock=lambda: request_ms(0)) as online:
        online.ingest("items", traffic()["items"])
    tamper(folder / "state", 0.1, 0.2)
    serve_traffic(plan, folder / "state", with_items=False)
    return (
        "samples",
        folder / "project",
        "--scene",
        "feed",
        "--state",
        folder / "state",
        "--until",
        "2024-01-01",
    )


def rebuilt(rows):
    return [row for row in traffic()[rows] if row["item"] != 0]


@pytest.mark.parametrize("layout", ["sample", "request"])
def test_a_feed_leaves_out_what_the_join_could_not_rebuild(tampered, tmp_path, layout):
    summary_of(*tampered, "--layout", layout, "--out", tmp_path / "samples.parquet")

    feed = Feed(tmp_path, columns=["item"])

    assert feed.left_out == {"unverified": 120 - len(rebuilt("shows"))}
    assert feed.arrays().columns["item"].to_pylist().count(0) == 0


@pytest.mark.parametrize("options", [[], ["--from", "2023-11-14"]], ids=["in_memory", "in_parts"])
def test_tfrecord_holds_and_counts_only_what_could_be_rebuilt(tampered, tmp_path, options):
    summary = summary_of(*tampered, "--format", "tfrecord", "--out", tmp_path / "out.tfrecord", *options)

    files = list((tmp_path / "out.tfrecord").glob("*/part-*")) if options else [tmp_path / "out.tfrecord"]
    kept = len(rebuilt("shows"))
    assert len(list(chain.from_iterable(map(examples, files)))) == kept < 120
    assert (summary["samples"], summary["verified"]) == (kept, kept)
    assert summary["left_out"] == {"unverified": 120 - kept}
    assert summary["labels"]["clicked"]["positives"] == len(rebuilt("clicks"))
    for manifest in (tmp_path / "out.tfrecord").glob("*/_skewless_manifest.json"):
        assert json.loads(manifest.read_text())["rows"] == kept


def test_tfrecord_keeps_samples_that_never_had_logs(tampered, tmp_path):
    summary = summary_of(*tampered[:4], *tampered[6:], "--out", tmp_path / "out.tfrecord")

    assert len(list(examples(tmp_path / "out.tfrecord"))) == summary["samples"] == 120
