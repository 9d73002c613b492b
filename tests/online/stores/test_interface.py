"""The store contract, on each store."""

import sys
import threading
from contextlib import closing
from itertools import chain

import pytest

from skewless.errors import InputError, StoreUnavailable
from skewless.online.lifecycle.store_binding import open_store
from skewless.online.state.folder import StateFolder
from skewless.online.stores import embedded
from skewless.online.stores.embedded import EmbeddedStore
from skewless.online.stores.redis import RedisAddress
from tests.support.redis_server import PASSWORD


def opened(state, url):
    return closing(open_store(StateFolder(state), url))


@pytest.fixture
def kv(state, store):
    with opened(state, store) as kv:
        yield kv


def test_any_bytes_come_back_in_the_order_asked_and_an_empty_value_removes(kv):
    odd = bytes(range(256))
    kv.write([(b"a", b"1"), (odd, odd * 1000), (b"gone", b"2")], {})
    kv.write([(b"gone", b""), (b"never", b"")], {})

    assert kv.get([odd, b"gone", b"a", b"never", b"a"]) == [odd * 1000, None, b"1", None, b"1"]
    assert kv.get([]) == []


@pytest.mark.parametrize("expected", [{b"a": b"0"}, {b"a": None}, {b"a": b"1", b"b": b"1"}])
def test_a_write_that_expected_other_values_writes_nothing(kv, expected):
    kv.write([(b"a", b"1")], {b"a": None})
    with pytest.raises(StoreUnavailable, match="has changed"):
        kv.write([(b"a", b"2"), (b"c", b"2")], expected)

    assert kv.get([b"a", b"c"]) == [b"1", None]


@pytest.mark.parametrize("prefix", [b"\x01a", b"*", b"[a-z]\\", b"\x00?"])
def test_a_prefix_is_scanned_and_removed_as_the_bytes_that_it_is(kv, prefix):
    own, others = [prefix + b"%d" % n for n in range(2500)], [b"\x01b1", b"a\\1", b"\x00x1"]
    kv.write([(key, b"v") for key in own + others], {})
    assert set(chain(*kv.scan(prefix))) == set(own)

    with pytest.raises(StoreUnavailable, match="has changed"):
        kv.remove_prefix(prefix, {others[0]: None})
    assert None not in kv.get(own)
    kv.remove_prefix(prefix, {others[0]: b"v"})
    assert kv.get(own + others) == [None] * len(own) + [b"v"] * len(others)


def test_another_process_never_reads_part_of_a_write(kv, state, store):
    keys = [b"%d" % n for n in range(100)]
    # Enough for RocksDB to flush and remove several logs under its replica.
    writes = ([(key, b"%04d" % n * (1 if store else 1000)) for key in keys] for n in range(1, 151))
    writer = threading.Thread(target=lambda: [kv.write(entries, {}) for entries in writes])
    with opened(state, store) as other:
        writer.start()
        while writer.is_alive():
            other.refresh()
            assert len(set(other.get(keys))) == 1
        other.refresh()
        assert {value[:4] for value in other.get(keys)} == {b"0150"}


def test_two_states_on_one_server_keep_apart(kv, tmp_path, store):
    kv.write([(b"a", b"1")], {})
    with opened(tmp_path / "other", store) as other:
        assert other.get([b"a"]) == [None]


def test_a_replica_that_nothing_refreshes_catches_up_before_it_reads(tmp_path, monkeypatch):
    with closing(EmbeddedStore(tmp_path)) as primary, closing(EmbeddedStore(tmp_path)) as replica:
        primary.write([(b"a", b"1")], {})
        monkeypatch.setattr(embedded, "MAX_STALENESS_S", 0)

        assert (primary.role, replica.role, replica.get([b"a"])) == ("primary", "replica", [b"1"])


@pytest.mark.parametrize(
    "url",
    [
        "{}",
        "http://:{}@127.0.0.1",
        "redis://:{}",
        "redis://:{}/x@127.0.0.1",
        "redis://{}?x@127.0.0.1",
        "redis://:{}@127.0.0.1/zero",
        "redis://:{}@127.0.0.1:99999",
        "redis://127.0.0.1?nonsense={}",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="the store must be redis://") as refusal:
        RedisAddress(url.format(PASSWORD))
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize(("right", "wrong"), [(PASSWORD, "guess-me"), (f":{PASSWORD}@", ""), ("/0", "/99")])
def test_a_url_that_the_server_refuses_is_bad_input_and_no_outage(state, shared_redis, right, wrong):
    with pytest.raises(InputError, match=rf"redis://127.0.0.1:{shared_redis.port}/\d+ failed") as error:
        opened(state, shared_redis.url.replace(right, wrong))

    assert "guess-me" not in str(error.value)
    assert PASSWORD not in str(error.value)


def test_a_missing_client_is_met_with_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(InputError, match=r"pip install '\.\[redis\]'"):
        RedisAddress("redis://127.0.0.1")
