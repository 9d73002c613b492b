"""Encodes one column as bytes that compress well.

First comes a bit for each row, set unless it is null. Floats follow as they are. Integers, and the lengths of
text, lists and maps, follow as byte planes: the lowest byte of every value, then the next, for as many bytes
as the largest needs. Then comes the text, or each child column.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewless.pipelines.columns import FLOAT64, NO_INTS, Column, DataType, offsets_of
from skewless.pipelines.formats.encoding.malformed import require
from skewless.pipelines.jit import Ints


def encode_column(column: Column) -> bytes:
    validity = np.packbits(column.valid, bitorder="little").tobytes()
    if column.type == FLOAT64:
        return validity + column.values.tobytes()
    if column.type.is_fixed:
        return validity + _planes(column.values)
    content = map(encode_column, column.children) if column.children else [column.values.tobytes()]
    return b"".join((validity, _planes(column.lengths), *content))


def decode_column(data: memoryview, type: DataType, length: int) -> Column:
    return _Decoder(data).column(type, length)


def decode_columns(data: memoryview, types_and_lengths: Iterable[tuple[DataType, int]]) -> list[Column]:
    """Decodes columns that follow each other, given the type and length of each."""
    decoder = _Decoder(data)
    return [decoder.column(type, length) for type, length in types_and_lengths]


def _planes(values: Ints) -> bytes:
    width = (int(values.view(np.uint64).max(initial=0)).bit_length() + 7) // 8
    return bytes([width]) + values.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self._rest = np.frombuffer(data, np.uint8)

    def column(self, type: DataType, length: int) -> Column:
        valid = np.unpackbits(self._take((length + 7) // 8), count=length, bitorder="little").view(np.bool_)
        if type == FLOAT64:
            return Column(type, valid, self._take(8 * length).copy().view(np.float64))
        if type.is_fixed:
            return Column(type, valid, self._ints(length))
        lengths = self._ints(length)
        # An element takes at least a bit. With that bound the offsets cannot wrap.
        require(lengths.view(np.uint64).max(initial=0) <= 8 * len(self._rest), "a value is too long")
        require(not lengths[~valid].any(), "a null has content")
        offsets = offsets_of(lengths)
        size = int(offsets[-1])
        if type.is_text:
            return Column(type, valid, self._take(size), offsets)
        return Column(
            type, valid, NO_INTS, offsets, tuple(self.column(child, size) for child in type.children)
        )

    def _ints(self, length: int) -> Ints:
        width = int(self._take(1)[0])
        words = np.zeros((length, 8), np.uint8)
        words[:, :width] = self._take(width * length).reshape(width, length).T
        return words.view(np.int64).reshape(length)

    def _take(self, size: int) -> NDArray[Any]:
        require(0 <= size <= len(self._rest), "a column is cut short")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken
