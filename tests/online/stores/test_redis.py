"""What only Redis has: TLS, users, clusters, limits, and connections that a fork would share."""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest

import skewless
from skewless.errors import InputError, StoreUnavailable
from skewless.online.stores.redis import RedisAddress, RedisStore
from tests.support.ports import free_port
from tests.support.redis_server import PASSWORD, RedisServer


def opened(url):
    return closing(RedisStore(RedisAddress(url), "test"))


@pytest.fixture
def server_with(tmp_path):
    with ExitStack() as running:

        def start(options):
            server = RedisServer(tmp_path, options)
            running.callback(server.kill)
            return server

        yield start


@pytest.fixture
def tls(tmp_path, server_with):
    """A server's URL, and the query that trusts it. The certificate is for 127.0.0.1, on both ends."""
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    files = {"tls-key-file": key, "tls-cert-file": certificate, "tls-ca-cert-file": certificate}
    server_with({"tls-port": port, **files})
    query = f"?ssl_ca_certs={certificate}&ssl_certfile={certificate}&ssl_keyfile={key}"
    return f"rediss://:{PASSWORD}@127.0.0.1:{port}", query


def test_features_are_ingested_and_served_over_tls(plan, state, tls):
    with skewless.Online(plan, state, store="".join(tls)) as online:
        online.ingest("items", [{"item": 1, "price": 12.5}])
        served = online.request("feed", {"device": "ios"}, {"item": [1, 2]}, deadline_ms=60_000)

    assert served.to_arrow()["price"].to_pylist() == [12.5, None]


def test_a_certificate_of_an_unknown_authority_or_another_host_is_refused(tls):
    url, query = tls
    with pytest.raises(InputError, match=r"CERTIFICATE_VERIFY_FAILED.*self.signed"):
        opened(url)
    with pytest.raises(InputError, match=r"CERTIFICATE_VERIFY_FAILED.*mismatch"):
        opened(url.replace("127.0.0.1", "localhost") + query)


def test_a_cluster_is_refused_by_name(server_with):
    server = server_with({"cluster-enabled": "yes", "cluster-port": free_port()})
    with pytest.raises(InputError, match="Redis Cluster is not supported"):
        opened(server.url)


def test_a_user_who_may_not_delete_writes_nothing(own_redis):
    own_redis.command("ACL", "SETUSER", "ann", "on", ">secret", "~*", "+@all", "-hdel")
    with opened(own_redis.url.replace(f":{PASSWORD}", "ann:secret")) as kv:
        with pytest.raises(StoreUnavailable, match="needs both HSET and HDEL"):
            kv.write([(b"a", b"1"), (b"b", b"")], {})

        assert kv.get([b"a"]) == [None]


def test_a_write_of_more_arguments_than_lua_can_unpack_is_whole_or_absent(own_redis):
    keys = [b"%d" % n for n in range(20_000)]
    with opened(own_redis.url) as kv:
        own_redis.command("CONFIG", "SET", "maxmemory", "1")
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            kv.write([(key, b"v") for key in keys], {})
        assert not any(kv.get(keys))

        own_redis.command("CONFIG", "SET", "maxmemory", "0")
        kv.write([(key, b"v") for key in keys], {})
        assert all(kv.get(keys))


def test_a_url_made_for_another_client_still_gives_bytes(shared_redis):
    with opened(f"{shared_redis.url}?decode_responses=True&protocol=3&health_check_interval=1") as kv:
        kv.write([(b"odd", b"\xff")], {})

        assert (kv.get([b"odd"]), list(kv.scan(b"odd"))) == ([b"\xff"], [[b"odd"]])


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_does_not_use_its_parents_connection(own_redis):
    with opened(own_redis.url) as kv:
        own_id = kv._call(b"CLIENT", b"ID")
        if not (child := os.fork()):
            try:
                os._exit(int(kv._call(b"CLIENT", b"ID") == own_id))
            finally:
                os._exit(2)

        assert os.waitpid(child, 0)[1] == 0
        assert kv._call(b"CLIENT", b"ID") == own_id
