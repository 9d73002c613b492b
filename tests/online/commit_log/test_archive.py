import os
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from skewless.errors import StateError
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.commit_log.archive import Archive
from skewless.online.state.folder import StateFolder
from skewless.pipelines.columns.arrow import from_table, to_table
from skewless.pipelines.columns.datatypes import FLOAT64, INT64, STRING, list_of
from skewless.pipelines.formats.archive.commits import CommitMetadata, PendingCommit
from skewless.pipelines.specs.definitions import Source, SourceColumn
from skewless.pipelines.specs.source_rows import SourceRows
from tests.support.full_disk import files_limited_to

COLUMNS = {"id": SourceColumn(INT64), "price": SourceColumn(FLOAT64), "tags": SourceColumn(list_of(STRING))}
ITEMS, OTHER = Source("items", "table", COLUMNS), Source("other", "table", COLUMNS)
SCHEMA = pa.schema({"id": pa.int64(), "price": pa.float64(), "tags": pa.list_(pa.string())})


def items(*ids):
    records = [{"id": id, "price": id / 4 if id % 3 else None, "tags": ["é"] * (id % 3)} for id in ids]
    times = np.array(ids, np.int64)
    return SourceRows(from_table(pa.Table.from_pylist(records, SCHEMA)), times, times + 7, times % 2 == 0)


def archived_ids(state, source=ITEMS, **options):
    return StateReader(state).archived(source, **options).columns["id"].values.tolist()


NOTE = CommitMetadata("f00d", 7, [["topic", 4, 2]], filled=[])


def opened(state, **options):
    archive = Archive(state, **options)
    try:
        with archive.locked():
            return closing(archive)
    except StateError:
        archive.close()
        raise


def append(archive, leaf, rows, time_ms, note=NOTE):
    with archive.locked():
        return archive.append([PendingCommit(leaf, rows, note)], time_ms)


def fill(state, count, **options):
    with opened(state, **options) as archive:
        for id in range(1, count + 1):
            append(archive, ITEMS, items(id), id)
    return sorted((state.path / "archive").iterdir())


@pytest.fixture
def state(tmp_path):
    with closing(StateFolder(tmp_path)) as folder:
        yield folder


@pytest.mark.parametrize("count", [0, 1, 5, 20_000])
def test_a_commit_comes_back_whole_after_a_restart(state, count):
    rows = items(*range(count))
    with opened(state) as archive:
        assert archive.last_commit == 0
        assert append(archive, ITEMS, rows, 123, NOTE) == 1
    with opened(state) as archive:
        [commit] = archive.commits()
    assert (commit.number, commit.time_ms, commit.source, commit.note) == (
        1,
        123,
        "items",
        NOTE,
    )
    found = commit.rows(ITEMS)
    assert to_table(found.columns).equals(to_table(rows.columns))
    assert np.array_equal(found.time_ms, rows.time_ms) and np.array_equal(found.arrival_ms, rows.arrival_ms)
    if count:
        assert np.array_equal(found.deleted, rows.deleted) and set(found.commit) == {1}


def test_commits_are_selected_by_number_across_segments(state):
    with opened(state, segment_bytes=400) as archive:
        for id in range(1, 21):
            append(archive, ITEMS if id % 2 else OTHER, items(id), id)
        for after in range(22):
            assert [commit.number for commit in archive.commits(after)] == list(range(after + 1, 21))
        assert [commit.number for commit in archive.commits(15, 18)] == [16, 17, 18]
        assert archived_ids(state, through=6) == [1, 3, 5]
    assert len(os.listdir(state.path / "archive")) > 3
    union = Source("both", "table", {"id": COLUMNS["id"]}, members=(ITEMS, OTHER))
    rows = StateReader(state).archived(union)
    assert rows.commit.tolist() == rows.columns["id"].values.tolist() == [*range(1, 21, 2), *range(2, 21, 2)]


def test_numbering_goes_on_from_an_empty_last_segment(state):
    assert fill(state, 3, segment_bytes=1)[-1].stat().st_size == 0
    with opened(state) as archive:
        assert append(archive, ITEMS, items(4), 4) == 4
    assert archived_ids(state) == [1, 2, 3, 4]


@pytest.mark.parametrize("lost_bytes", [1, 4, 60])
def test_a_torn_tail_is_ignored_by_readers_and_cut_by_the_writer(state, lost_bytes):
    [segment] = fill(state, 3)
    os.truncate(segment, segment.stat().st_size - lost_bytes)
    assert archived_ids(state) == [1, 2]
    with opened(state) as archive:
        assert append(archive, ITEMS, items(9), 9) == 3
    assert archived_ids(state) == [1, 2, 9]


def test_damage_is_named_and_the_writer_does_not_cut_it_away(state):
    [segment] = fill(state, 3)
    damaged = bytearray(segment.read_bytes())
    damaged[70] ^= 1
    segment.write_bytes(damaged)
    for attempt in (opened, archived_ids):
        with pytest.raises(StateError, match=f"{segment.name} is damaged: the frame at byte 0"):
            attempt(state)
    assert segment.read_bytes() == damaged


@pytest.mark.parametrize(
    "harm", [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 50)]
)
@pytest.mark.parametrize("segment", [0, 1])
def test_an_earlier_segment_that_is_missing_or_short_is_an_error(state, harm, segment):
    harm(fill(state, 3, segment_bytes=1)[segment])
    with pytest.raises(StateError, match="damaged"):
        archived_ids(state)


def test_a_full_disk_leaves_nothing_behind_and_the_archive_goes_on(state):
    [segment] = fill(state, 1)
    before, big = segment.read_bytes(), items(*range(1000))
    with opened(state) as archive:
        with pytest.raises(StateError, match="was not applied"), files_limited_to(len(before) + 100):
            append(archive, ITEMS, big, 2)
        assert segment.read_bytes() == before
        assert append(archive, ITEMS, items(2), 2) == 2
    assert archived_ids(state) == [1, 2]


def test_a_commit_that_could_not_be_synced_is_taken_back(state, monkeypatch):
    def fail(descriptor):
        raise OSError(5, "Input/output error")

    with opened(state) as archive:
        with monkeypatch.context() as patch, pytest.raises(StateError, match="Input/output error"):
            patch.setattr(os, "fsync", fail)
            append(archive, ITEMS, items(1), 1)
        assert archived_ids(state) == []
        assert append(archive, ITEMS, items(2), 2) == 1


@pytest.mark.parametrize("columns", [{"id": SourceColumn(STRING)}, {"new": COLUMNS["id"]}])
def test_a_column_that_is_new_or_defined_otherwise_reads_as_null(state, columns):
    fill(state, 1)
    with opened(state) as archive:
        [commit] = archive.commits()
    [column] = commit.rows(replace(ITEMS, columns=columns)).columns.values()
    assert column.valid.tolist() == [False] * commit.row_count != []


def test_rows_are_never_read_as_those_of_a_source_with_other_times(state):
    fill(state, 1)
    assert archived_ids(state, replace(ITEMS, delay_ms=1)) == []


def test_commits_made_together_are_cut_off_together(state):
    with opened(state) as archive, archive.locked():
        archive.append([PendingCommit(ITEMS, items(1))], 1)
        assert archive.append([PendingCommit(ITEMS, items(2)), PendingCommit(ITEMS, items(3))], 2) == 3
    [segment] = (state.path / "archive").iterdir()
    os.truncate(segment, segment.stat().st_size - 1)

    assert archived_ids(state) == [1]
    with opened(state) as archive:
        assert append(archive, ITEMS, items(9), 9) == 2
    assert archived_ids(state) == [1, 9]


def test_two_writers_take_turns_in_one_order_across_segments(state):
    with opened(state, segment_bytes=400) as first, opened(state, segment_bytes=400) as second:
        writers = [first, second, second, first, first, first, first, second] * 2
        assert [append(writer, ITEMS, items(n), n) for n, writer in enumerate(writers, 1)] == [*range(1, 17)]
        assert (first.last_commit, first.last_commit_hint()) == (15, 16)
        assert [commit.number for commit in second.commits(after=11)] == [*range(12, 17)]
    assert archived_ids(state) == [*range(1, 17)]
