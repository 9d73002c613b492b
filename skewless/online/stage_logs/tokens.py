"""Writes and reads tokens, which a response carries and a ranker sends back with its win.

A token holds everything that must be logged for any of its candidates, and is signed. So a win needs nothing
from the process that served the request, and may go to any process of the state at any time.
"""

import base64
import binascii
import hashlib
import hmac
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from skewless.errors import InputError, too_new
from skewless.feature_defs.plan import Plan
from skewless.online.stage_logs.call import SceneCall
from skewless.pipelines.columns import BYTES, INT64, Column, DataType, Packer, all_true, offsets_of
from skewless.pipelines.execution import Digester
from skewless.pipelines.formats.encoding import (
    decode_columns,
    decoding,
    encode_section,
    read_sections,
    require,
)
from skewless.pipelines.formats.stage_logs import ServedWinners, is_audited
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene

TOKEN_VERSION = 2

# Version, process, plan, call, time, pin, candidates, and the bytes of the scene's name and the request id.
_HEAD = struct.Struct("<B8s8sqqqIII")
_SIGNATURE_BYTES = 16
_ROW_SIZE = np.dtype("<u4")
_FIRST_ROW = np.zeros(1, np.int64)


class ParsedToken(NamedTuple):
    """The contents of a token whose signature is good. `scene` is as the plan that served it defined it."""

    version: int
    plan: str
    scene: Scene
    process: str
    call: int
    request_id: str
    time_ms: int
    pin: int
    length: int
    payload: memoryview


class Tokens:
    """Writes one process's tokens, and reads those of any process of the same state folder."""

    def __init__(self, secret: bytes, process: str, plan: Plan, plan_of: Callable[[str], Plan]) -> None:
        self._key = hashlib.blake2b(secret, person=b"token").digest()
        self._origin = (TOKEN_VERSION, bytes.fromhex(process), bytes.fromhex(plan.fingerprint))
        self._plan, self._plan_of = plan.fingerprint, plan_of
        self._payloads: dict[tuple[str, str, bool], _Payload] = {}

    def write(self, call: SceneCall) -> str:
        scene, request_id = call.scene.name.encode(), call.request_id.encode()
        sizes = (call.length, len(scene), len(request_id))
        head = _HEAD.pack(*self._origin, call.number, call.time_ms, call.pin, *sizes)
        payload = self._payload(self._plan, call.scene, request_id).encode(call.columns, call.length)
        body = b"".join((head, scene, request_id, payload))
        return base64.urlsafe_b64encode(body + self._signature(body)).decode()

    def read(self, token: str) -> ParsedToken:
        """Checks and parses a token. Raises `InputError` unless a process of this state issued it."""
        body = self._verified(token)
        with decoding("a token"):
            version, process, plan, call, time_ms, pin, length, name_size, id_size = _HEAD.unpack_from(body)
            id_at = _HEAD.size + name_size
            name, id = body[_HEAD.size : id_at].decode(), body[id_at : id_at + id_size].decode()
        scene, payload = self._plan_of(plan.hex()).scene(name), memoryview(body)[id_at + id_size :]
        return ParsedToken(version, plan.hex(), scene, process.hex(), call, id, time_ms, pin, length, payload)

    def winners(self, token: ParsedToken, places: Ints) -> ServedWinners:
        """Decodes what was served for the candidates at those places."""
        with decoding("a token"):
            if token.version == 1:
                return _winners_of_version_1(token, places)
            payload = self._payload(token.plan, token.scene, token.request_id.encode())
            return payload.decode(token.payload, token.length, places)

    def _payload(self, plan: str, scene: Scene, request_id: bytes) -> "_Payload":
        key = plan, scene.name, is_audited(scene, request_id)
        if key not in self._payloads:
            self._payloads[key] = _Payload(scene, with_features=key[2])
        return self._payloads[key]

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


class _Payload:
    """Encodes a token's values: a packed row for the request, and one for each candidate with its digest.

    Columns are in name order, since two plans of one fingerprint may list them differently.
    """

    def __init__(self, scene: Scene, *, with_features: bool) -> None:
        per_candidate = {**(scene.features if with_features else {}), **scene.logged_per_winner}
        self._per_request = _in_name_order(scene.logged_per_request)
        self._per_candidate = _in_name_order(
            {n: t for n, t in per_candidate.items() if n not in self._per_request}
        )
        self._request = Packer([INT64, *self._per_request.values()])
        self._candidates = Packer([INT64, *self._per_candidate.values()])
        self._digester = Digester(scene)

    def encode(self, columns: Mapping[str, Column], length: int) -> bytes:
        places = np.arange(length)
        digests = Column.ints(self._digester.digests(columns, places))
        request = self._request.pack(
            [Column.ints(_FIRST_ROW), *map(columns.__getitem__, self._per_request)], _FIRST_ROW
        )
        rows = self._candidates.pack([digests, *map(columns.__getitem__, self._per_candidate)], places)
        sizes = np.concatenate([request.lengths, rows.lengths]).astype(_ROW_SIZE)
        return encode_section(b"".join((sizes.data, request.values.data, rows.values.data)))

    def decode(self, payload: memoryview, length: int, places: Ints) -> ServedWinners:
        content = next(read_sections(payload))
        sizes = np.frombuffer(content, _ROW_SIZE, length + 1)
        offsets, data = offsets_of(sizes.astype(np.int64)), np.frombuffer(content, np.uint8)[sizes.nbytes :]
        require(offsets[-1] == len(data), "the sizes of its rows do not add up")
        rows = Column(BYTES, all_true(length + 1), data, offsets)
        _, *request = self._request.unpack(rows.take(_FIRST_ROW))
        digests, *candidates = self._candidates.unpack(rows.take(places + 1))
        columns = dict(zip([*self._per_request, *self._per_candidate], [*request, *candidates], strict=True))
        return ServedWinners(places, digests.values, columns, np.arange(len(places)))


def _in_name_order(types: Mapping[str, DataType]) -> dict[str, DataType]:
    return dict(sorted(types.items()))


def _winners_of_version_1(token: ParsedToken, places: Ints) -> ServedWinners:
    """Decodes a version 1 token. It has only keys and the request's scalar columns, and so no digests."""
    scene = token.scene
    carried = {
        name: type
        for name, type in _in_name_order(scene.columns).items()
        if name in scene.key or (name in scene.request and not type.children)
    }
    columns_carried = [
        (type, token.length if name in scene.candidate else 1) for name, type in carried.items()
    ]
    found = zip(carried, decode_columns(token.payload, columns_carried), strict=True)
    columns = {name: column.take(places) if name in scene.candidate else column for name, column in found}
    return ServedWinners(places, None, columns, np.arange(len(places)))
