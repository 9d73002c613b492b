"""Where rocksdict's defaults would hide a failure or drop a setting."""

from contextlib import closing
from random import Random

import pytest

from skewless.errors import StoreUnavailable
from skewless.online.stores.rocks import RocksStore


@pytest.fixture
def damaged(tmp_path):
    rng = Random(0)
    with closing(RocksStore(tmp_path)) as store:
        store.write((b"k%05d" % n, rng.randbytes(50)) for n in range(5000))
    (table,) = tmp_path.glob("*.sst")
    content = bytearray(table.read_bytes())
    content[len(content) // 3] ^= 1
    table.write_bytes(content)
    return RocksStore(tmp_path)


def test_a_scan_does_not_take_a_damaged_block_for_the_end(damaged):
    with closing(damaged), pytest.raises(StoreUnavailable, match=r"checksum mismatch.*\.sst"):
        list(damaged.scan(b"k"))


def test_a_compaction_that_failed_says_so(damaged):
    with pytest.raises(StoreUnavailable, match="compaction did not finish"):
        damaged.compact()


def test_a_store_that_is_opened_again_keeps_the_size_of_its_cache(tmp_path):
    sizes = set()
    for access in ("write", "write", "replica", "read"):
        with closing(RocksStore(tmp_path, access)) as store:
            sizes.add(store._db.property_int_value("rocksdb.block-cache-capacity"))

    assert sizes == {64 << 20}
