"""Stage logs. An input is a frame's kind and payload, which get true checksums; kind 0 is a file."""

import io
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from skewless import StateError
from skewless.pipelines.columns.column import Column
from skewless.pipelines.formats.encoding.frames import FrameKind, encode_frame, read_frames
from skewless.pipelines.formats.stage_logs.records import (
    AuditRecords,
    RequestRecords,
    StageBatch,
    WinRecords,
    decode_batch,
    encode_batch,
)
from tests.fuzz.specimens import assert_safe, columns, uncompressed
from tests.fuzz.target import Target


def read(data: bytes) -> None:
    is_framed = bool(data) and data[0] in set(FrameKind)
    content = encode_frame(FrameKind(data[0]), data[1:]) if is_framed else data[1:]
    for frame in read_frames(io.BytesIO(content), "the log", may_be_torn=True):
        batch = decode_batch(frame, "the log")
        assert isinstance(batch.scene, str) and isinstance(batch.plan, str)
        for field in (vars(batch.records) | batch.records.columns).values():
            if isinstance(field, np.ndarray | Column):
                assert_safe(
                    field if isinstance(field, Column) else Column.ints(field), len(batch.records.call)
                )


@contextmanager
def opened(folder: Path):
    ints, some = np.array([3, 500, -70_000]), columns(3)
    records = {
        FrameKind.REQUESTS: RequestRecords(ints, some["text"], ints, ints, columns(3, ["real", "texts"])),
        FrameKind.WINS: WinRecords(ints, some["text"], ints, some["whole"], columns(3, ["weights"])),
        FrameKind.AUDITS: AuditRecords(ints, ints, some),
    }
    file = b"".join(encode_batch(StageBatch(kind, "feed", "0" * 16, one)) for kind, one in records.items())
    frames = list(read_frames(io.BytesIO(file), "", may_be_torn=False))
    seeds = [bytes([f.kind]) + payload for f in frames for payload in (f.payload, uncompressed(f.payload))]
    yield Target(read, [*seeds, b"\0" + file], StateError)
