"""Text files in any encoding, as UTF-8 with no byte order mark."""

import codecs
from collections.abc import Iterator

from skewless.errors import InputError
from skewless.offline.io.listing import DataFile

_BLOCK_BYTES = 4 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
ENCODING_ADVICE = "save the file as UTF-8, or set the source's `encoding`, such as cp1252 or gbk"


def detect_encoding(head: bytes, declared: str | None) -> str:
    """A byte order mark wins. Without one, UTF-16 shows in the zero bytes of its ASCII."""
    marked = next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)
    if marked or declared:
        return marked or codecs.lookup(declared or "").name
    even, odd = head[:200:2].count(0), head[1:200:2].count(0)
    if max(even, odd) * 4 > len(head[:200]):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def block_count(size: int) -> int:
    """About how many pieces `utf8_blocks` gives for a file of this size."""
    return size // _BLOCK_BYTES + 1


def utf8_blocks(file: DataFile, declared: str | None) -> Iterator[bytes]:
    """The file in large pieces. What is already UTF-8 passes unchecked."""
    with file.open() as stream:
        block = stream.read(_BLOCK_BYTES)
        encoding = detect_encoding(block, declared)
        decoder = codecs.getincrementaldecoder(encoding)()
        is_first = True
        while block:
            following = stream.read(_BLOCK_BYTES)
            if encoding != "utf-8":
                try:
                    block = decoder.decode(block, final=not following).encode()
                except UnicodeError as error:
                    raise InputError(f"{file.label} is not {encoding} ({error}); {ENCODING_ADVICE}") from None
            yield block.removeprefix(codecs.BOM_UTF8) if is_first else block
            block, is_first = following, False
