"""The stores that the tests of `tests/online` run on. Each gives its URL for a test's `request`."""

STORES = {
    "rocksdb": lambda request: None,
    "redis": lambda request: request.getfixturevalue("shared_redis").url,
}
