"""Frames: checksummed, versioned records, which follow each other in a file or go one to a message.

A frame is a header, the header's CRC-32, the payload and the payload's CRC-32. The header has its own
checksum so that a damaged length cannot be mistaken for a write that was cut short.

>>> from io import BytesIO
>>> whole = encode_frame(FrameKind.COMMIT, b"rows")
>>> torn_file = BytesIO(whole + whole[:-1])
>>> [bytes(frame.payload) for frame in read_frames(torn_file, "example", may_be_torn=True)]
[b'rows']
"""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import IO, NamedTuple

from skewless.errors import StateError, too_new

FRAME_VERSION = 2
"""The newest version that can be read. A frame is written with the oldest version that has its kind."""

_MAGIC = b"SKWL"
_HEADER = struct.Struct("<4sHHQ")  # Magic, version, kind, bytes of payload.
_CRC_SIZE = 4
_PIECE_BYTES = 64 << 20
_SECTOR_BYTES = 512


class FrameKind(IntEnum):
    """Says what a frame's payload holds. These numbers are stored."""

    COMMIT = 1
    REQUESTS = 2
    WINS = 3
    AUDITS = 4
    CANDIDATES = 5
    STAND_INS = 6
    HANDOVER = 8
    RETRACTION = 9

    @property
    def version(self) -> int:
        return 2 if self is FrameKind.RETRACTION else 1


class Frame(NamedTuple):
    """One frame that was read. `end` is the offset in its stream just past the frame."""

    kind: int
    payload: memoryview
    end: int


def encode_frame(kind: FrameKind, payload: bytes) -> bytes:
    header = _HEADER.pack(_MAGIC, kind.version, kind, len(payload))
    return b"".join((header, _crc(header), payload, _crc(payload)))


def read_frames(stream: IO[bytes], name: str, *, may_be_torn: bool, start: int = 0) -> Iterator[Frame]:
    """Yields each frame of a stream that is positioned at offset `start`.

    Damage raises `StateError`, with `name` and the offset. If the stream `may_be_torn`, a last frame that was
    never finished is skipped instead. Such a frame either stops short, or is all zeros from a checksum on, as
    a file system can leave it after a power cut.
    """
    while head := stream.read(_HEADER.size + _CRC_SIZE):
        body, crc = head[: _HEADER.size], head[_HEADER.size :]
        crc_at = start + _HEADER.size
        if crc == _crc(body):
            magic, version, kind, size = _HEADER.unpack(body)
            if magic != _MAGIC or version > FRAME_VERSION:
                raise StateError(too_new(f"{name}: the frame at byte {start}", version, FRAME_VERSION))
            body = _read_up_to(stream, size)
            crc = stream.read(_CRC_SIZE) if len(body) == size else b""
            crc_at += _CRC_SIZE + size
            if crc == _crc(body):
                start = crc_at + _CRC_SIZE
                yield Frame(kind, memoryview(body), start)
                continue
        unfinished = len(crc) < _CRC_SIZE or (_is_unwritten(crc, body, crc_at) and _only_zeros_remain(stream))
        if unfinished and may_be_torn:
            return
        cause = "is cut short" if unfinished else "fails its checksum"
        raise StateError(f"{name} is damaged: the frame at byte {start} {cause}")


def starts_with_kind(stream: IO[bytes], kind: FrameKind) -> bool:
    """Returns whether a stream's first frame says that it is of this kind. Only its header is read."""
    head = stream.read(_HEADER.size)
    return len(head) == _HEADER.size and _HEADER.unpack(head)[2] == kind


def _read_up_to(stream: IO[bytes], size: int) -> bytes:
    """Reads up to `size` bytes in pieces, since one `read` would allocate `size` whatever the file holds."""
    pieces = []
    while size and (piece := stream.read(min(size, _PIECE_BYTES))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CRC_SIZE, "little")


def _is_unwritten(crc: bytes, body: bytes, offset: int) -> bool:
    """Returns whether a checksum is all zeros, or is correct up to a sector's end and zeros after it."""
    return crc in (bytes(_CRC_SIZE), _crc(body)[: -offset % _SECTOR_BYTES].ljust(_CRC_SIZE, b"\0"))


def _only_zeros_remain(stream: IO[bytes]) -> bool:
    return not any(chunk.strip(b"\0") for chunk in iter(lambda: stream.read(1 << 20), b""))
