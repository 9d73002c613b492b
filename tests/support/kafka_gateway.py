"""What the mock cluster cannot do, from a loopback port before it: TLS, a login, outages, new partitions."""

import os
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from kafka.protocol.consumer import SyncGroupRequest, SyncGroupResponse
from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest, MetadataResponse
from kafka.protocol.sasl import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)

from skewless.online.kafka.cluster import Cluster
from tests.support.kafka_cluster import PARTITIONS, Kafka

PASSWORD, KEY_PASSWORD = "login-hunter2", "key-hunter2"

_API_VERSIONS, _INVALID_REQUEST, _LOGIN_FAILED = 18, 42, 58
_HEAD = struct.Struct(">hhi")


class Gateway:
    """Clients see the first `partitions` of each topic, and no leader for those in `leaderless`.

    With a `folder` for its certificate, it wants TLS with that same certificate, and a PLAIN login.
    """

    def __init__(self, kafka: Kafka, folder: Path | None = None):
        if "SKEWLESS_TEST_BROKERS" in os.environ:
            pytest.skip("the gateway stands before the mock cluster's one broker")
        host, _, port = kafka.brokers.rpartition(":")
        self._mock, self._listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self._port, self._sockets, self._is_down = self._listener.getsockname()[1], [], False
        self.partitions, self.leaderless, self.settings = PARTITIONS, set(), dict(kafka.settings)
        self._assignments = {}
        self._tls = folder and self._secure(folder)
        self.brokers = f"127.0.0.1:{self._port}"
        _start(self._accept)

    arguments = Kafka.arguments

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.brokers, self.settings)

    def set_down(self, is_down: bool) -> None:
        self._is_down = is_down
        while self._sockets:
            _hang_up(self._sockets.pop())

    def close(self) -> None:
        _hang_up(self._listener)
        self.set_down(True)

    def _secure(self, folder: Path) -> ssl.SSLContext:
        certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
        request = "openssl req -x509 -newkey ed25519 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        files = ["-out", certificate, "-keyout", key, "-passout", f"pass:{KEY_PASSWORD}"]
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
        self.settings |= {"security_protocol": "SASL_SSL", "ssl_cafile": certificate}
        self.settings |= {"ssl_certfile": certificate, "ssl_keyfile": key, "ssl_password": KEY_PASSWORD}
        self.settings |= {
            "sasl_mechanism": "PLAIN",
            "sasl_plain_username": "u",
            "sasl_plain_password": PASSWORD,
        }
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
        context.load_cert_chain(certificate, key, KEY_PASSWORD)
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, plain: socket.socket) -> None:
        with (
            suppress(OSError),
            self._tls.wrap_socket(plain, server_side=True) if self._tls else plain as client,
            socket.create_connection(self._mock) as mock,
        ):
            self._sockets.append(client)
            self._relay(client, mock)

    def _relay(self, client: socket.socket, mock: socket.socket) -> None:
        """One request at a time, as a broker takes those of one connection."""
        is_let_in = not self._tls
        while not self._is_down:
            key, version, correlation = _HEAD.unpack_from(request := _read(client))
            if key in (SaslHandshakeRequest.API_KEY, SaslAuthenticateRequest.API_KEY):
                is_let_in = request.endswith(f"\0u\0{PASSWORD}".encode())
                _write(client, correlation.to_bytes(4) + _login_answer(key, is_let_in).encode(version))
            elif is_let_in or key == _API_VERSIONS:
                _write(client, self._answer(mock, request))
            else:
                return

    def _synced(self, mock: socket.socket, request: bytes, version: int) -> bytes:
        """Kafka gives its assignment to a member that asks after the leader has. The mock refuses it."""
        asked = SyncGroupRequest.decode(request, version, header=True)
        self._assignments |= {each.member_id: each.assignment for each in asked.assignments}
        answer = _exchange(mock, request)
        if SyncGroupResponse.decode(answer, version, header=True).error_code != _INVALID_REQUEST:
            return answer
        late = SyncGroupResponse(error_code=0, assignment=self._assignments[asked.member_id])
        return answer[:4] + late.encode(version)

    def _answer(self, mock: socket.socket, request: bytes) -> bytes:
        key, version, _ = _HEAD.unpack_from(request)
        if key == SyncGroupRequest.API_KEY:
            return self._synced(mock, request, version)
        answer = _exchange(mock, request)
        if key == MetadataRequest.API_KEY:
            metadata = MetadataResponse.decode(answer, version, header=True)
            for topic in metadata.topics:
                topic.partitions = topic.partitions[: self.partitions]
                for partition in topic.partitions:
                    if partition.partition_index in self.leaderless:
                        partition.leader_id = -1
            answer = metadata.encode(header=True)
        if key in (MetadataRequest.API_KEY, FindCoordinatorRequest.API_KEY):
            host, port = self._mock
            old, new = (host.encode() + struct.pack(">i", each) for each in (port, self._port))
            return answer.replace(old, new)
        return answer


def _login_answer(key: int, is_let_in: bool):
    if key == SaslHandshakeRequest.API_KEY:
        return SaslHandshakeResponse(error_code=0, mechanisms=["PLAIN"])
    code, message = (0, None) if is_let_in else (_LOGIN_FAILED, "Invalid username or password")
    return SaslAuthenticateResponse(error_code=code, error_message=message, auth_bytes=b"")


def _start(work, *arguments) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _exchange(connection: socket.socket, request: bytes) -> bytes:
    _write(connection, request)
    return _read(connection)


def _read(connection: socket.socket) -> bytes:
    return _exactly(connection, int.from_bytes(_exactly(connection, 4)))


def _exactly(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise ConnectionError
        data += more
    return data


def _write(connection: socket.socket, frame: bytes) -> None:
    connection.sendall(len(frame).to_bytes(4) + frame)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
