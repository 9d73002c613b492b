"""Tokens: what a ranker hands back with a win.

One names its call and the process that holds the served values. It also carries enough to leave an unverified
sample if they are gone: the request's time, pin and scalar columns, and what identifies each candidate.
"""

import base64
import binascii
import hashlib
import hmac
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from skewless.errors import InputError, too_new
from skewless.feature_defs.plan import Plan
from skewless.online.served import Call
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import DataType
from skewless.pipelines.records.columnar import decode_columns, encode_column
from skewless.pipelines.records.malformed import decoding
from skewless.pipelines.specs import Scene

TOKEN_VERSION = 1

# Version, process, plan, call, time, pin, candidates, and the bytes of the scene's name and the request id.
_HEAD = struct.Struct("<B8s8sqqqIII")
_SIGNATURE_BYTES = 16


class Ticket(NamedTuple):
    """What a token says. `scene` is as the plan that served defined it."""

    plan: str
    scene: Scene
    process: str
    call: int
    request_id: str
    time_ms: int
    pin: int
    length: int
    encoded_columns: memoryview

    def columns(self) -> dict[str, Column]:
        carried = _carried(self.scene)
        shapes = [
            (type, self.length if name in self.scene.candidate else 1) for name, type in carried.items()
        ]
        with decoding("a token"):
            return dict(zip(carried, decode_columns(self.encoded_columns, shapes), strict=True))


class Tokens:
    """Writes one process's tokens, and reads those of any process of the same state folder."""

    def __init__(self, secret: bytes, process: str, plan: Plan, plan_of: Callable[[str], Plan]) -> None:
        self._key = hashlib.blake2b(secret, person=b"token").digest()
        self._origin = (TOKEN_VERSION, bytes.fromhex(process), bytes.fromhex(plan.fingerprint))
        self._carried = {name: list(_carried(scene)) for name, scene in plan.scenes.items()}
        self._plan_of = plan_of

    def write(self, call: Call) -> str:
        scene, request_id = call.scene.name.encode(), call.request_id.encode()
        sizes = (call.length, len(scene), len(request_id))
        head = _HEAD.pack(*self._origin, call.number, call.time_ms, call.pin, *sizes)
        columns = (encode_column(call.columns[name]) for name in self._carried[call.scene.name])
        body = b"".join((head, scene, request_id, *columns))
        return base64.urlsafe_b64encode(body + self._signature(body)).decode()

    def read(self, token: str) -> Ticket:
        body = self._verified(token)
        with decoding("a token"):
            _, process, plan, call, time_ms, pin, length, scene_size, id_size = _HEAD.unpack_from(body)
            id_at = _HEAD.size + scene_size
            name, request_id = body[_HEAD.size : id_at].decode(), body[id_at : id_at + id_size].decode()
        scene, columns = self._plan_of(plan.hex()).scene(name), memoryview(body)[id_at + id_size :]
        return Ticket(plan.hex(), scene, process.hex(), call, request_id, time_ms, pin, length, columns)

    def _verified(self, token: str) -> bytes:
        try:
            data = base64.b64decode(token, b"-_", validate=True)
        except (binascii.Error, ValueError, TypeError):
            data = b""
        body, signature = data[:-_SIGNATURE_BYTES], data[-_SIGNATURE_BYTES:]
        if not body or not hmac.compare_digest(signature, self._signature(body)):
            raise InputError("`token` was not issued by this service, or has been changed")
        if body[0] > TOKEN_VERSION:
            raise InputError(too_new("`token`", body[0], TOKEN_VERSION))
        return body

    def _signature(self, body: bytes) -> bytes:
        return hashlib.blake2b(body, key=self._key, digest_size=_SIGNATURE_BYTES).digest()


def _carried(scene: Scene) -> Mapping[str, DataType]:
    """In name order, since two plans of one fingerprint may list their columns differently."""
    return {
        name: type
        for name, type in sorted(scene.columns.items())
        if name in scene.key or (name in scene.request and not type.children)
    }
