"""Sections: the byte strings that make up a frame's payload, each compressed if that makes it smaller."""

import struct
from collections.abc import Iterator

import pyarrow as pa

from skewless.pipelines.formats.encoding.malformed import require

_SIZES = struct.Struct("<QQ")  # As stored, and once decompressed. They are equal if it is stored plain.
_MAX_RATIO = 1 << 15  # At best, zstd writes a block of 128 KiB in 4 bytes.


def encode_section(data: bytes, *, compress: bool = True) -> bytes:
    stored = pa.compress(data, "zstd", asbytes=True) if compress else data
    if len(stored) >= len(data):
        stored = data
    return _SIZES.pack(len(stored), len(data)) + stored


def read_sections(payload: memoryview) -> Iterator[memoryview]:
    """Yields each section's plain bytes. Call it within `decoding`, which reports malformed ones."""
    at = 0
    while at < len(payload):
        stored_size, size = _SIZES.unpack_from(payload, at)
        at += _SIZES.size + stored_size
        require(at <= len(payload) and size <= stored_size * _MAX_RATIO, "a section has an impossible size")
        stored = payload[at - stored_size : at]
        yield stored if stored_size == size else _decompressed(stored, size)


def _decompressed(stored: memoryview, size: int) -> memoryview:
    try:
        return memoryview(pa.decompress(stored, size, "zstd", asbytes=True))
    except OSError as error:  # Arrow reports bad compressed data as an I/O error.
        raise ValueError(str(error)) from error
