"""A replica merges its own batches, and the primary only writes them."""

from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

import pytest

from skewless.online.ingest.merge import GroupState
from skewless.online.ingest.replica_writes import ReplicaWrite
from skewless.pipelines.formats.state_folder import layout
from tests.support.driver import clicks, values


@pytest.fixture
def store():
    return None


@pytest.fixture
def merging_threads(monkeypatch):
    threads, merged = set(), GroupState.merged

    def noting_the_thread(*args):
        threads.add(current_thread())
        return merged(*args)

    monkeypatch.setattr(GroupState, "merged", noting_the_thread)
    return threads


def test_the_primary_does_not_merge_what_a_replica_ingests(start, state, merging_threads):
    primary, replica = start(), start()
    replica.send(clicks=clicks(1, 2))
    replica.send(clicks=clicks(2, 3))

    assert (primary.served(), replica.served()) == (3, 3)
    assert merging_threads == {current_thread()}
    assert not (state / layout.HANDOVER).exists()


def test_requests_go_on_while_a_large_handover_is_written_and_see_all_of_it_or_none(start):
    primary, replica = start(), start()
    seen = {tuple(values(primary.call(1, 400, 800).columns["clicks_1h"]))}
    batch = [click for item in range(1, 801) for click in clicks(item, item=item)]
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(replica.send, clicks=batch)
        while not sent.done():
            seen.add(tuple(values(primary.call(1, 400, 800).columns["clicks_1h"])))
        sent.result()

    assert seen - {(1, 1, 1)} == {(0, 0, 0)}
    assert primary.served(item=800) == 1


SPOILED = {
    "lost": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "torn": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "damaged": lambda path: path.write_bytes(path.read_bytes().replace(b"\x02", b"\x03")),
    "of other commits": lambda path: (
        (left := ReplicaWrite.take(path))
        ._replace(after=left.after._replace(commit=9), entries=[])
        .write(path)
    ),
}


@pytest.mark.parametrize("how", SPOILED)
def test_without_a_sound_handover_the_primary_merges_from_the_archive(
    start, monkeypatch, merging_threads, how
):
    primary, replica = start(), start()
    write = ReplicaWrite.write

    def write_and_spoil(handover, path):
        monkeypatch.setattr(ReplicaWrite, "write", write)
        handover.write(path)
        SPOILED[how](path)

    monkeypatch.setattr(ReplicaWrite, "write", write_and_spoil)
    replica.send(clicks=clicks(1, 2))

    assert (primary.served(), len(merging_threads)) == (2, 2)
