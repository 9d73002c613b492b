"""Reads a text file as large blocks of whole lines, in UTF-8."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from skewless.files import to_utf8
from skewless.offline.io.listing import DataFile

_BLOCK_BYTES = 4 << 20


class LineRun(NamedTuple):
    """Whole rows of a plain UTF-8 file: their bytes, their first line's number, and a checksum of them."""

    start: int
    stop: int
    first_line: int
    checksum: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def line_blocks(file: DataFile, encoding: str | None, run: LineRun | None = None) -> Iterator[bytes]:
    """Every block but the last ends in a line feed. None is empty."""
    pieces: list[bytes] = []
    size = 0
    with file.open() as whole:
        stream = whole.get_stream(run.start, run.size) if run else whole
        for piece in to_utf8(iter(partial(stream.read, _BLOCK_BYTES), b""), encoding):
            size += len(piece)
            if size >= _BLOCK_BYTES and (end := piece.rfind(b"\n") + 1):
                yield b"".join([*pieces, piece[:end]])
                pieces, piece, size = [], piece[end:], len(piece) - end
            pieces.append(piece)
    if size:
        yield b"".join(pieces)


def block_count(size: int) -> int:
    """Estimates how many blocks `line_blocks` yields for a file of this size."""
    return size // _BLOCK_BYTES + 1


def not_text(encoding: str | None) -> str:
    """Says that some bytes of a file cannot be decoded, and what to do about it."""
    advice = "save the file as UTF-8, or set the source's `encoding`, such as cp1252 or gbk"
    return f"is not {encoding or 'UTF-8'}; {advice}"
