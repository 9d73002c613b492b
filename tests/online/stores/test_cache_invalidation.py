from contextlib import closing

from skewless.online.stores.cache_invalidation import changed_keys, invalidation_entries
from skewless.online.stores.keyspace import Head
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.columns.packing import split_bytes


def test_the_keys_between_two_heads_are_known_unless_a_record_is_missing_or_overwritten(tmp_path):
    with closing(RocksStore(tmp_path)) as store:

        def write(before, after, *keys):
            store.write(invalidation_entries(Head(before), Head(after), [(key, b"") for key in keys]))

        def changed(old, new):
            keys = changed_keys(store, Head(old), Head(new))
            return None if keys is None else split_bytes(keys)

        write(0, 1, b"a", b"bb")
        write(1, 3)
        write(3, 4, b"c")
        write(4, 5, *[b"many"] * 5000)
        assert (changed(0, 4), changed(1, 4), changed(4, 4)) == ([b"a", b"bb", b"c"], [b"c"], [])
        assert changed(3, 5) is changed(4, 3) is changed_keys(store, Head(0), Head(1, epoch=1)) is None

        write(256, 257, b"d")
        assert (changed(0, 1), changed(256, 257)) == (None, [b"d"])
