"""A store on Redis, which every process reads and writes.

All of a state's keys are fields of one hash. So a read is one command, and Redis cannot evict some values
and keep the head that says they are there.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from skewless.errors import InputError, StoreUnavailable, missing_extra
from skewless.online.stores.deadlines import seconds_left
from skewless.online.stores.interface import SLICE_KEYS, Entry, Role

_TIMEOUT_S = 5.0
_REFUSALS = re.compile("DB index is out of range|CERTIFICATE_VERIFY_FAILED|in cluster mode")

# ARGV: how many expectations, then each as field and value, then the entries likewise. "" is no value.
# Redis keeps what a failed script has written, so the user's rights are checked before the first write.
_WRITE = """
local may = redis.acl_check_cmd
if may and not (may('HSET', KEYS[1], '', '') and may('HDEL', KEYS[1], '')) then
  return redis.error_reply('NOPERM this user needs both HSET and HDEL')
end
local first = 2 + 2 * ARGV[1]
for i = 2, first - 1, 2 do
  if (redis.call('HGET', KEYS[1], ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
end
for i = first, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[i])
  else redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
return 1
"""


class RedisAddress:
    """A checked Redis URL. It may hold a password, so messages use `name` and never quote the URL."""

    def __init__(self, url: str) -> None:
        try:
            import redis
        except ImportError as error:
            raise missing_extra("redis", error) from None
        self.errors = (redis.RedisError, OSError)
        self.disconnections = redis.ConnectionError
        self._denials = (redis.AuthenticationError, redis.exceptions.NoPermissionError)
        self._of_clusters = (redis.exceptions.AskError, redis.exceptions.ClusterDownError)
        try:
            parts = urlsplit(url)
            # Before version 6, redis-py took a certificate for any host.
            defaults = {"ssl_check_hostname": True} if parts.scheme == "rediss" else {}
            self._pool = redis.ConnectionPool.from_url(url, **defaults)
            self._pool.connection_kwargs.update(protocol=2, decode_responses=False)  # Whatever the URL says.
            self.connection()
            is_whole = bool(parts.hostname) and re.fullmatch(r"/?[0-9]*", parts.path) and not parts.fragment
        except (ValueError, TypeError, AttributeError):
            is_whole = False
        if not is_whole or "@" in parts.query:
            raise InputError(
                "the store must be redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss://... for TLS; "
                "percent-encode any punctuation in the password"
            )
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def open(self, namespace: str) -> "RedisStore":
        return RedisStore(self, namespace)

    def connection(self) -> Any:
        """Makes a connection, which connects when it is first used."""
        return self._pool.connection_class(**self._pool.connection_kwargs)

    def is_refused(self, cause: object) -> bool:
        """Whether the server is up but is a cluster, is not trusted, or refuses the user or database."""
        is_denied = isinstance(cause, self._denials) or bool(_REFUSALS.search(str(cause)))
        return is_denied or self._is_of_cluster(cause)

    def failure(self, cause: object) -> StoreUnavailable:
        password = self._pool.connection_kwargs.get("password")
        text = str(cause).replace(password, "***") if password else cause
        hint = "; Redis Cluster is not supported" if self._is_of_cluster(cause) else ""
        return StoreUnavailable(f"the store {self.name} failed: {text}{hint}")

    def _is_of_cluster(self, cause: object) -> bool:
        """Whether the error is a reply of Redis Cluster. Older clients have no classes for those."""
        return isinstance(cause, self._of_clusters) or str(cause).startswith(("MOVED", "CLUSTERDOWN"))


class RedisStore:
    """A `RemoteStore` in one Redis hash."""

    kind = "redis"
    role: Role = "shared"

    def __init__(self, address: RedisAddress, namespace: str) -> None:
        self._address = address
        self._hash = f"skewless:{namespace}".encode()
        self._idle: list[Any] = []
        self._pid = os.getpid()
        try:
            self._send(address.connection(), (b"HMGET", self._hash, b""))
        except address.errors as error:
            # Callers retry a `StoreUnavailable`, which would not help with a wrong URL.
            failure = address.failure(error)
            raise (InputError(str(failure)) if address.is_refused(error) else failure) from None

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        return self._call(b"HMGET", self._hash, *keys) if keys else []

    def refresh(self) -> None:
        """Does nothing, since every read is up to date."""

    def write(self, entries: Iterable[Entry], expected: Mapping[bytes, bytes | None]) -> None:
        pairs = chain(((key, value or b"") for key, value in expected.items()), entries)
        if not self._call(b"EVAL", _WRITE, 1, self._hash, len(expected), *chain.from_iterable(pairs)):
            raise StoreUnavailable(f"the store {self._address.name} has changed since it was read")

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        pattern, cursor = re.sub(rb"[\\*?[\]]", rb"\\\g<0>", prefix) + b"*", None
        while cursor != b"0":
            cursor, pairs = self._call(
                b"HSCAN", self._hash, cursor or 0, b"MATCH", pattern, b"COUNT", SLICE_KEYS
            )
            if pairs:
                yield pairs[::2]

    def remove_prefix(self, prefix: bytes, expected: Mapping[bytes, bytes | None]) -> None:
        for keys in self.scan(prefix):
            self.write(((key, b"") for key in keys), expected)

    def clear(self) -> None:
        self._call(b"UNLINK", self._hash)

    def purge(self) -> None:
        """Does nothing. Only Redis's operator can rewrite its snapshots and append-only files."""

    def close(self) -> None:
        while self._idle:
            self._idle.pop().disconnect()

    def _call(self, *command: object) -> Any:
        if self._pid != os.getpid():  # On a socket shared with its parent, a child would get others' replies.
            self._idle, self._pid = [], os.getpid()
        try:
            # An idle connection may date from before a restart. Every command here is safe to repeat.
            with suppress(IndexError, self._address.disconnections):
                return self._send(self._idle.pop(), command)
            return self._send(self._address.connection(), command)
        except self._address.errors as error:
            raise self._address.failure(error) from None

    def _send(self, connection: Any, command: tuple[object, ...]) -> Any:
        try:
            wait_s = seconds_left(_TIMEOUT_S)
            connection.socket_timeout = connection.socket_connect_timeout = wait_s
            connection.connect()
            # redis-py has no public way to change the timeout of a socket that is already open.
            connection._sock.settimeout(wait_s)
            connection.send_command(*command)
            reply = connection.read_response()
        except BaseException:
            connection.disconnect()  # Or its reply might yet come, and be taken for the next command's.
            raise
        self._idle.append(connection)
        return reply
