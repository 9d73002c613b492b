import json
import random
import shutil
import tracemalloc
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow.parquet as pq
import pytest

import skewless
from skewless import Feed, InputError
from skewless.offline.io.writers.files import BY_REQUEST, write_table
from skewless.offline.samples.table import described
from tests.support.cli import run
from tests.support.training import (
    START_MS,
    numbered_samples,
    numbers_in,
    project,
    request_ms,
    traffic,
    write_numbered,
)

FORMATS = ["parquet", BY_REQUEST]


def read(feed, epoch=0, **shard):
    return [numbers_in(batch) for batch in feed.batches(epoch, **shard)]


def flat(batches):
    return list(chain.from_iterable(batches))


def as_a_loader_would(feed, epoch, workers, **shard):
    shares = [feed.batches(epoch, worker=worker, workers=workers, **shard) for worker in range(workers)]
    return [batch for batch in flat(zip_longest(*shares)) if batch is not None]


def serve_traffic(plan, state, with_items=True):
    """What each request was served, having ingested the clicks before it."""
    data, served, now_ms = traffic(), [], START_MS
    with skewless.Online(plan, state, clock=lambda: now_ms) as online:
        online.ingest("items", data["items"] if with_items else [])
        for shows in zip(*[iter(data["shows"])] * 3, strict=True):
            now_ms, request_id = shows[0]["ts"], shows[0]["request_id"]
            items = {"item": sorted(show["item"] for show in shows)}
            served.append(online.request("feed", {"user": shows[0]["user"]}, items, request_id=request_id))
            online.won(served[-1])
            online.ingest("clicks", [click for click in data["clicks"] if click["request_id"] == request_id])
    return served


@pytest.mark.parametrize("layout", ["sample", "request"])
def test_batches_are_bit_for_bit_what_requests_were_served(tmp_path, layout):
    plan = project(tmp_path / "project")
    served = serve_traffic(plan, tmp_path / "state")
    options = ["--scene", "feed", "--state", tmp_path / "state", "--layout", layout, "--until", "2024-01-01"]
    run("samples", tmp_path / "project", *options, "--out", tmp_path / "samples.parquet")
    shutil.rmtree(tmp_path / "project")

    feed = Feed(tmp_path / "samples.parquet", batch_size=3, shuffle=False)

    assert feed.spec.dense_names == served[0].dense_names == ("price", "item_clicks_1d", "is_cheap")
    assert feed.spec.sparse_names == served[0].sparse_names == ("price_bucket", "user_hash")
    assert feed.spec.vocabulary_sizes == {"price_bucket": 3, "clicked_ids": 101, "user_hash": 97}
    assert skewless.ModelSpec.from_json(feed.spec.to_json()) == feed.spec
    assert any(np.isnan(one.dense).any() and (one.sparse == -1).any() for one in served)
    for batch, one in zip(feed, served, strict=True):
        assert list(batch.lists) == list(one.lists) == ["clicked_ids", "user_dwells_1d"]
        ours, theirs = ([x.dense, x.sparse, x.matrix, *flat(x.lists.values())] for x in (batch, one))
        for found, expected in zip(ours, theirs, strict=True):
            assert (found.dtype, found.shape, found.tobytes()) == (
                expected.dtype,
                expected.shape,
                expected.tobytes(),
            )


def test_the_shuffle_follows_the_seed_and_the_epoch(plan, tmp_path):
    write_numbered(plan, tmp_path, range(100), range(100, 200), range(200, 300))
    feed = Feed(tmp_path, batch_size=32, buffer_rows=150, seed=1)

    orders = [read(feed), read(feed, 1), read(Feed(tmp_path, batch_size=32, buffer_rows=150, seed=2))]

    assert orders[0] == read(Feed(tmp_path, batch_size=32, buffer_rows=150, seed=1, prefetch=0))
    assert len({tuple(flat(order)) for order in orders}) == 3
    assert all(sorted(flat(order)) == list(range(300)) for order in orders)
    assert list(map(len, orders[0])) == [32] * 9 + [12]
    assert len({number // 100 for number in orders[0][0]}) == 2
    assert flat(read(Feed(tmp_path, shuffle=False))) == list(range(300))


@pytest.mark.parametrize("seed", range(25))
def test_shards_cover_each_sample_once_in_equal_steps_and_resume_anywhere(plan, tmp_path, seed):
    rng = random.Random(seed)
    total = rng.choice([1, 2, 17, 49, 97, 120])
    cuts = sorted({0, total, *(rng.randint(0, total) for _ in range(rng.randint(0, 5)))})
    write_numbered(plan, tmp_path, *map(range, cuts, cuts[1:]), format=rng.choice(FORMATS))
    ranks, workers, size = rng.randint(1, 4), rng.randint(1, 3), rng.choice([1, 4, 8, 16])
    options = {"batch_size": size, "buffer_rows": rng.choice([1, 30, 1000]), "seed": seed}
    options |= {"shuffle": rng.random() < 0.8, "drop_last": rng.random() < 0.3}
    feed = Feed(tmp_path, **options)

    def epoch(feed):
        return [as_a_loader_would(feed, 1, workers, rank=rank, world_size=ranks) for rank in range(ranks)]

    by_rank = epoch(feed)

    batches = [numbers_in(batch) for batch in flat(by_rank)]
    assert {len(rank) for rank in by_rank} == {feed.steps(ranks)}
    if options["drop_last"]:
        assert all(len(batch) == size for batch in batches)
        assert total - size * ranks < len(set(flat(batches))) == len(flat(batches))
    else:
        assert sorted(flat(batches)) == list(range(total))
        assert all(len(batch) <= size for batch in batches)
        assert all(batches) or len(batches) > total
    if batches:
        done = rng.randint(1, feed.steps(ranks))
        resumed = Feed(tmp_path, **options, cursor=feed.cursor(by_rank[0][done - 1].position))
        for rest, whole in zip(epoch(resumed), by_rank, strict=True):
            assert [(numbers_in(b), b.position) for b in rest] == [
                (numbers_in(b), b.position) for b in whole[done:]
            ]


def test_a_resumed_run_skips_finished_epochs_and_leaves_new_files_for_the_next(plan, tmp_path):
    write_numbered(plan, tmp_path / "samples", range(30), range(30, 60))
    feed = Feed(tmp_path / "samples", batch_size=8)
    cursor = feed.cursor(next(islice(feed.batches(1), 2, None)).position)
    copy = write_numbered(plan, shutil.copytree(tmp_path / "samples", tmp_path / "copy"), range(60, 70))

    resumed = Feed(copy, batch_size=8, cursor=cursor)

    assert [read(resumed, epoch) for epoch in range(3)] == [[], read(feed, 1)[3:], read(feed, 2)]
    assert sorted(flat(read(Feed(copy, cursor=resumed.cursor())))) == list(range(60, 70))
    with pytest.raises(InputError, match="as it was begun, with batch_size=8, workers=1"):
        Feed(copy, batch_size=9, cursor=cursor).batches(1, workers=2)
    with pytest.raises(InputError, match="another `since`, `until` or split"):
        Feed(copy, batch_size=8, until=request_ms(9), cursor=cursor).batches(1)
    write_numbered(plan, copy, range(30, 59))
    with pytest.raises(InputError, match="1 of the cursor's files are gone or were written again"):
        Feed(copy, batch_size=8, cursor=cursor)


def test_a_finished_cursor_reads_what_is_new_and_what_was_held_out(plan, tmp_path):
    write_numbered(plan, tmp_path / "date=1", range(30))
    first, _ = Feed(tmp_path).split(request_ms(21))
    write_numbered(plan, tmp_path / "date=2", range(30, 45))

    second = Feed(tmp_path, cursor=first.cursor())
    third = Feed(tmp_path, cursor=second.cursor())

    assert sorted(flat(read(second))) == list(range(21, 45))
    assert (third.samples, read(third), len(third.arrays()), third.spec) == (0, [], 0, first.spec)


@pytest.mark.parametrize("format", FORMATS)
def test_a_day_that_a_longer_run_writes_again_with_the_same_samples_is_not_new(plan, tmp_path, format):
    def write_day(samples_of_run):
        about = {"plans": {plan.fingerprint: samples_of_run}}
        day = described(numbered_samples(plan, range(30)), plan.scene("feed"), ["clicked"], about)
        write_table(day, tmp_path / "first.parquet", format)

    write_day(30)
    cursor = Feed(tmp_path).cursor()
    write_day(3000)
    write_numbered(plan, tmp_path, range(30, 40), format=format)

    assert sorted(flat(read(Feed(tmp_path, cursor=cursor)))) == list(range(30, 40))


@pytest.mark.parametrize("position", [(), "abcd", (0, -1, 1, 1), (0, 1, 1, 0), (0, 1.5, 1, 1)])
def test_no_cursor_is_made_that_could_not_be_resumed(plan, tmp_path, position):
    with pytest.raises(InputError, match="`position`"):
        Feed(write_numbered(plan, tmp_path, range(3))).cursor(position)


def test_files_of_one_size_and_period_are_told_apart(plan, tmp_path):
    cursor = Feed(write_numbered(plan, tmp_path, range(30, 31))).cursor()

    assert read(Feed(write_numbered(plan, tmp_path, range(31, 32)), cursor=cursor)) == [[31]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_split_by_time_keeps_requests_whole_and_validation_complete(plan, tmp_path, format):
    write_numbered(plan, tmp_path, range(50), range(50, 100), format=format)

    train, valid = Feed(tmp_path, batch_size=7, drop_last=True, since=request_ms(6)).split(request_ms(61))

    assert (train.samples, valid.samples) == (54, 40)
    assert set(flat(read(train))) < set(range(6, 60))
    assert flat(flat(read(valid, rank=rank, world_size=3) for rank in range(3))) == list(range(60, 100))


@pytest.mark.parametrize("format", FORMATS)
def test_arrays_group_a_request_that_spans_files(plan, tmp_path, format):
    write_numbered(plan, tmp_path, range(0, 10, 2), range(1, 10, 2), format=format)

    arrays = Feed(tmp_path, columns=["title", "request_id"]).arrays()

    assert numbers_in(arrays) == [0, 2, 1, 4, 3, 5, 6, 8, 7, 9]
    assert arrays.groups.tolist() == [3, 3, 3, 1]
    assert arrays.columns.to_pylist()[1] == {"title": "t2", "request_id": "r0"}


def test_the_request_layout_holds_a_requests_values_once_and_loses_nothing(plan, tmp_path):
    write_numbered(plan, tmp_path / "one", range(5), format=BY_REQUEST)
    samples = numbered_samples(plan, range(3))
    served_twice = samples.set_column(samples.column_names.index("user_hash"), "user_hash", [[1, 2, None]])
    write_table(served_twice, tmp_path / "two", BY_REQUEST)

    rows = pq.read_table(tmp_path / "one").select(["user", "user_dwells_1d", "item"]).to_pylist()

    assert rows == [
        {"user": "u0", "user_dwells_1d": [0], "item": [0, 1, 2]},
        {"user": "u1", "user_dwells_1d": [0.25], "item": [3, 4]},
    ]
    assert Feed(tmp_path / "two").arrays().sparse[:, 1].tolist() == [1, 2, -1]


def test_memory_follows_the_buffer_and_not_the_data(plan, tmp_path):
    pq.write_table(numbered_samples(plan, range(40_000)), tmp_path / "samples", row_group_size=500)

    def peak_bytes(buffer_rows):
        feed = Feed(tmp_path, batch_size=100, buffer_rows=buffer_rows)
        next(iter(feed))
        tracemalloc.start()
        assert sum(map(len, feed)) == 40_000
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(1000) < peak_bytes(40_000) / 5


def test_files_of_other_definitions_are_refused_unless_they_meet_the_spec(plan, tmp_path):
    changed = project(tmp_path / "changed", {"user_hash": "hash(user, 98)"})
    sampled = project(tmp_path / "sampled", negatives={"label": "clicked", "rate": 0.5})
    samples = write_numbered(changed, write_numbered(plan, tmp_path / "samples", range(9)), range(9, 18))
    rates = write_numbered(sampled, write_numbered(plan, tmp_path / "rates", range(9)), range(9, 18))

    with pytest.raises(InputError, match=r"0000000\.parquet.*'user_hash' has another definition"):
        Feed(samples)
    newer = Feed(samples, since=request_ms(9)).spec
    assert newer.vocabulary_sizes["user_hash"] == 98
    shared = replace(newer, inputs=tuple(one for one in newer.inputs if one.name != "user_hash"))
    assert Feed(samples, spec=shared).arrays().sparse.shape == (18, 1)
    assert [Feed(rates, since=since).spec.negative_rate for since in (None, request_ms(9))] == [None, 0.5]


def test_bad_files_are_named(plan, tmp_path):
    samples = numbered_samples(plan, range(9))
    about = json.loads(samples.schema.metadata[b"skewless"])
    retyped = samples.set_column(samples.column_names.index("price"), "price", samples["title"])
    faults = {
        "metadata that `skewless samples` writes": samples.replace_schema_metadata(),
        "upgrade Skewless": samples.replace_schema_metadata({"skewless": json.dumps(about | {"format": 9})}),
        "spec is damaged": samples.replace_schema_metadata({"skewless": json.dumps(about | {"spec": []})}),
        "no column 'price'": samples.drop_columns(["price"]),
        "column 'price' is string": retyped,
        "request time or weight": samples.drop_columns(["weight"]),
    }
    for message, table in faults.items():
        pq.write_table(table, tmp_path / "bad.parquet")
        with pytest.raises(InputError, match=f"bad.parquet.*{message}"):
            Feed(tmp_path)
    pq.write_table(samples, tmp_path / "bad.parquet")
    feed = Feed(tmp_path)
    (tmp_path / "bad.parquet").write_bytes(b"PAR1")
    for action in lambda: list(feed), lambda: Feed(tmp_path):
        with pytest.raises(InputError, match=r"cannot read samples from .*bad\.parquet"):
            action()


@pytest.mark.parametrize("share", [0.8, 1.0, np.float32(0.5)])
def test_a_split_by_share_is_refused(plan, tmp_path, share):
    with pytest.raises(InputError, match="`split` takes a time, not a share"):
        Feed(write_numbered(plan, tmp_path, range(3))).split(share)


@pytest.mark.parametrize(
    ("options", "shard", "message"),
    [
        ({"batch_size": 0}, {}, "`batch_size` must be a whole number from 1 up"),
        ({"seed": 1.5}, {}, "`seed` must be"),
        ({"columns": ["titel"]}, {}, "did you mean 'title'"),
        ({"columns": None}, {}, "`columns` must be a list of names"),
        ({"spec": "{}"}, {}, "ModelSpec.from_json"),
        ({"since": "last week"}, {}, "last week"),
        ({"until": 0.8}, {}, "`until` takes a time, not a share"),
        ({"cursor": "{}"}, {}, "the cursor is damaged"),
        ({"cursor": '{"format": 9, "kind": "files"}'}, {}, "upgrade Skewless"),
        ({}, {"rank": 2, "world_size": 2}, "`rank` must be below `world_size`"),
        ({}, {"worker": 1}, "`worker` must be below `workers`"),
    ],
)
def test_bad_arguments_are_refused(plan, tmp_path, options, shard, message):
    with pytest.raises(InputError, match=message):
        Feed(write_numbered(plan, tmp_path, range(3)), **options).batches(**shard)
