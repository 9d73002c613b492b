"""Decodes bytes that users supply as text: data files, YAML and messages."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain

UNDECODABLE = b"\xff"
"""Stands for bytes that are not text, so that a reader can name their line. UTF-8 never has this byte."""

_PIECE_BYTES = 1 << 16  # Pieces that fit the processor's cache are decoded faster.
_MARK_ERRORS = "skewless.mark"
codecs.register_error(_MARK_ERRORS, lambda error: ("\udcff", error.end))


def to_utf8(blocks: Iterable[bytes], declared: str | None = None) -> Iterator[bytes]:
    """Yields the text as UTF-8 with no byte order mark. `blocks` may be cut anywhere after the fourth byte.

    The standard library tells UTF-8, UTF-16 and UTF-32 apart by the first four bytes, as the JSON and YAML
    standards do. The `declared` encoding applies where those bytes show none of them.
    """
    rest = iter(blocks)
    first = next(rest, b"")
    shown = json.detect_encoding(first)
    encoding = declared if declared and shown == "utf-8" else shown
    pieces = (
        memoryview(block)[start : start + _PIECE_BYTES]
        for block in chain([first], rest)
        for start in range(0, len(block), _PIECE_BYTES)
    )
    for text in codecs.iterdecode(pieces, encoding, _MARK_ERRORS):  # type: ignore[arg-type]
        yield text.encode(errors="surrogateescape")


def undecodable_line(text: bytes) -> int | None:
    """Returns the first line of `to_utf8`'s output that holds bytes which are not text, counted from 1."""
    position = text.find(UNDECODABLE)
    return None if position < 0 else text.count(b"\n", 0, position) + 1
