"""Tables in catalogs and in an object store.

The SQL catalog and the S3 server are real. pyiceberg's REST, Glue and Hive clients talk to small stand-ins.
"""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

import skewless
from skewless.errors import InputError
from skewless.feature_defs.plan.serialize import plan_to_json
from tests.offline.lake.test_reading import REQUESTS, counts, events, project
from tests.offline.lake.test_writing import days, ids, write_shop
from tests.support.cli import refusal_of, run
from tests.support.engines import backfill_on, engines
from tests.support.lake import Lake, rows_of
from tests.support.ports import free_ports
from tests.support.s3_server import BUCKET, s3_server

SECRET = "hunter2-secret"
IN_CATALOG = {"catalog": "prod", "table": "db.events"}


@pytest.fixture(autouse=True)
def set_up(monkeypatch, tmp_path):
    """Gives a function that sets up the catalog `prod`."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.chdir(tmp_path)

    def set_up(settings):
        for name, value in settings.items():
            monkeypatch.setenv(
                f"PYICEBERG_CATALOG__PROD__{name.replace('.', '__').replace('-', '_').upper()}", value
            )

    return set_up


@pytest.fixture
def lake(tmp_path):
    lake = Lake("iceberg", tmp_path / "lake").append(events("aabc"))
    lake.delete("u = 'c'")
    return lake


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Gives the settings with which pyiceberg reaches the server."""
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield {
            "s3.endpoint": environment["AWS_ENDPOINT_URL"],
            "s3.region": environment["AWS_REGION"],
            "s3.access-key-id": environment["AWS_ACCESS_KEY_ID"],
            "s3.secret-access-key": environment["AWS_SECRET_ACCESS_KEY"],
        }


@contextmanager
def http_server(answer):
    """Serves the status and JSON that `answer` gives for a request, and gives the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def rest_catalog(table, credentials):
    def answer(request):
        if (given := request.headers["Authorization"]) != f"Bearer {SECRET}":
            return 403, {"error": {"message": f"{given} is not known", "type": "Forbidden", "code": 403}}
        if request.path == "/v1/config":
            return 200, {"defaults": {}, "overrides": {}}
        assert request.path == "/v1/namespaces/db/tables/events"
        metadata = json.loads(table.metadata.model_dump_json())
        return 200, {
            "metadata-location": table.metadata_location,
            "metadata": metadata,
            "config": credentials,
        }

    return http_server(answer)


def test_a_sql_catalog_at_a_version(lake, tmp_path, set_up):
    set_up(lake.settings)
    assert counts(project(tmp_path, **IN_CATALOG)) == [2, 1, 0]
    assert counts(project(tmp_path, **IN_CATALOG, version=lake.table.history()[0].snapshot_id)) == [2, 1, 1]
    with pytest.raises(InputError, match=r"iceberg://prod/db\.evnets: Table does not exist"):
        rows_of("iceberg://prod/db.evnets")
    with pytest.raises(InputError, match=r"catalog 'prdo' is not set up.*prod"):
        rows_of("iceberg://prdo/db.events")


def test_a_rest_catalog_whose_token_reaches_no_plan_or_error(lake, tmp_path, set_up):
    with rest_catalog(lake.table, {}) as uri:
        set_up({"uri": uri, "token": SECRET})
        plan = project(tmp_path, **IN_CATALOG)
        assert counts(plan) == [2, 1, 0]
        assert SECRET not in plan_to_json(plan) and uri not in plan_to_json(plan)
        set_up({"token": "an-expired-token"})
        with pytest.raises(InputError, match=r"Bearer \*\*\* is not known"):
            counts(plan)


def test_a_password_in_a_catalogs_address_reaches_no_error(set_up):
    (port,) = free_ports(1)
    for uri in (
        f"http://me:{SECRET}@127.0.0.1:{port}",
        f"sqlite://me:{SECRET}@127.0.0.1/x?password={SECRET}",
    ):
        set_up({"uri": uri})
        with pytest.raises(InputError, match="cannot read the Iceberg table iceberg://prod/db") as refusal:
            rows_of("iceberg://prod/db.events")
        assert SECRET not in str(refusal.value) and refusal.value.__suppress_context__


def test_a_glue_catalog(lake, tmp_path, set_up):
    parameters = {"table_type": "ICEBERG", "metadata_location": lake.table.metadata_location}
    table = {"Table": {"Name": "events", "DatabaseName": "db", "Parameters": parameters}}
    with http_server(lambda request: (200, table)) as uri:
        keys = {"glue.access-key-id": "made-up", "glue.secret-access-key": SECRET}
        set_up({"type": "glue", "glue.endpoint": uri, "glue.region": "us-east-1", **keys})
        assert counts(project(tmp_path, **IN_CATALOG)) == [2, 1, 0]


def test_a_hive_catalog(lake, tmp_path, set_up):
    from hive_metastore import ThriftHiveMetastore, ttypes
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.transport import TSocket, TTransport

    parameters = {"table_type": "ICEBERG", "metadata_location": lake.table.metadata_location}

    class Metastore:
        def get_table(self, database, name):
            return ttypes.Table(name, database, parameters=parameters)

        def get_table_req(self, request):
            return ttypes.GetTableResult(self.get_table(request.dbName, request.tblName))

    def serve(listener):
        client = TSocket.TSocket()
        client.setHandle(listener.accept()[0])
        protocol = TBinaryProtocol(TTransport.TBufferedTransport(client))
        ThriftHiveMetastore.Processor(Metastore()).process(protocol, protocol)
        client.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        set_up({"uri": f"thrift://127.0.0.1:{listener.getsockname()[1]}"})
        assert counts(project(tmp_path, **IN_CATALOG)) == [2, 1, 0]


@pytest.mark.slow
def test_tasks_read_with_the_credentials_that_a_catalog_hands_out(s3, tmp_path, set_up, monkeypatch):
    lake = Lake("iceberg", tmp_path / "lake")
    lake.settings |= {"warehouse": f"s3://{BUCKET}/vended", **s3}
    lake.append(events("aab"))
    assert rows_of(f"s3://{BUCKET}/vended/db/events")["u"].to_pylist() == ["a", "a", "b"]
    with pytest.raises(InputError, match="is an Iceberg table"):
        rows_of(f"s3://{BUCKET}/vended/db/events/data")
    with rest_catalog(lake.table, s3) as uri:
        set_up({"uri": uri, "token": SECRET})
        plan = project(tmp_path, **IN_CATALOG)
        monkeypatch.setattr("skewless.files.places._connect", lambda *_: pytest.fail("used the environment"))
        for name in engines():
            assert backfill_on(name, tmp_path, plan, "s", REQUESTS).table["n_30d"].to_pylist() == [2, 1, 0]


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_days_of_samples_in_an_object_store(s3, tmp_path, set_up, format):
    lake, samples = Lake("iceberg", tmp_path / "lake"), write_shop(tmp_path / "p")
    set_up(lake.settings | {"warehouse": f"s3://{BUCKET}/{format}", **s3})
    lake.catalog.create_namespace("db")
    folder = f"s3://{BUCKET}/{format}/db/out"
    out = folder if format == "delta" else "iceberg://prod/db.out"
    for first in (0, 1):
        run(*samples, "--out", out, "--format", format, *days(first, 1))
    assert ids(rows_of(out)) == [f"r{day}.{n}" for day in (0, 1) for n in range(6)]
    assert skewless.Feed(out).samples == skewless.Feed(folder).samples == 12
    for path in (f"s3://{BUCKET}/{format}", f"{folder}/data/date=*", f"{folder}/data"):
        with pytest.raises(InputError, match=f"{folder} is an? {format.title()} table"):
            rows_of(path)
    assert "only a catalog" in refusal_of(*samples, "--out", f"s3://{BUCKET}/new", "--format", "iceberg")


def test_a_delta_table_with_its_keys_in_the_uri_is_named_without_them(s3, tmp_path):
    keys = f"{s3['s3.access-key-id']}:{s3['s3.secret-access-key']}"
    endpoint = quote(s3["s3.endpoint"].removeprefix("http://"))
    uri = f"s3://{keys}@{BUCKET}/keyed?scheme=http&region=us-east-1&endpoint_override={endpoint}"
    run(*write_shop(tmp_path / "p"), "--out", uri, "--format", "delta")
    assert len(rows_of(uri)) == 19
    with pytest.raises(InputError, match=f"version 9 of the Delta table s3://{BUCKET}/keyed") as refusal:
        rows_of(uri, version="9")
    assert s3["s3.secret-access-key"] not in str(refusal.value)
