"""The kernels that write and read the packed rows that `packing` describes.

Each block has a kind (FIXED, TEXT or NESTED) and a parent block. A top-level block has the parent -1.
"""

import numpy as np

from skewless.pipelines.columns.packed_runs import (
    MOST_HEAD_BYTES,
    MOST_WORD_BYTES,
    end_of_run,
    read_run,
    total_length,
    write_run,
)
from skewless.pipelines.jit import (
    BoolMatrix,
    Bools,
    Bytes,
    IntMatrix,
    Ints,
    OutBytes,
    OutInts,
    copy_bytes,
    index,
    inline,
    kernel,
    load_word,
    store_word,
)

FIXED, TEXT, NESTED = range(3)


@kernel
def pack_rows(
    kinds: Ints, parents: Ints, sizes: Ints, valid: Bools, words: Ints, text: Bytes, rows: Ints, prefix: Bytes
) -> tuple[Bytes, Ints]:
    """Packs the rows in two passes: the first finds the most bytes they can take, and the second writes."""
    fixed = len(sizes) - len(kinds)
    starts = np.zeros((len(sizes) + 1, 3), np.int64)  # Of each column's flags, words and text.
    for i in range(len(sizes)):
        kind = FIXED if i < fixed else kinds[i - fixed]
        starts[i + 1, 0] = starts[i, 0] + sizes[i]
        starts[i + 1, 1] = starts[i, 1] + sizes[i] + (kind != FIXED)
        starts[i + 1, 2] = starts[i, 2] + (words[starts[i + 1, 1] - 1] if kind == TEXT else 0)
    covered = np.empty((len(kinds), 2), np.int64)  # The elements or bytes under each block's values.
    offsets = np.zeros(len(rows) + 1, np.int64)
    data = np.empty(0, np.uint8)
    for writing in range(2):
        at = 0
        for r in range(len(rows)):
            if writing:
                copy_bytes(data, at, prefix, 0, len(prefix))
                for i in range(fixed):
                    row = rows[r] if sizes[i] > 1 else 0
                    present = valid[starts[i, 0] + row]
                    data[at + len(prefix) + i] = present
                    store_word(data, at + len(prefix) + fixed + 8 * i, words[starts[i, 1] + row] * present)
            at += len(prefix) + 9 * fixed
            for block in range(len(kinds)):
                flags_at, words_at = starts[fixed + block, 0], starts[fixed + block, 1]
                low = rows[r] if sizes[fixed + block] > 1 else 0
                high = low + 1
                if parents[block] >= 0:
                    low, high = covered[parents[block], 0], covered[parents[block], 1]
                are_offsets = kinds[block] != FIXED
                if writing:
                    at = write_run(
                        data, at, valid, flags_at + low, words, words_at + low, high - low, are_offsets
                    )
                else:
                    at += MOST_HEAD_BYTES + MOST_WORD_BYTES * (high - low)
                if are_offsets:
                    low, high = words[words_at + low], words[words_at + high]
                    covered[block, 0], covered[block, 1] = low, high
                if kinds[block] == TEXT:
                    if writing:
                        copy_bytes(data, at, text, starts[fixed + block, 2] + low, high - low)
                    at += high - low
            offsets[r + 1] = at
        if not writing:
            data = np.empty(at + 8, np.uint8)
    return data[: offsets[-1]], offsets


@inline
def _measure(
    kinds: Ints, parents: Ints, head: int, data: Bytes, offsets: Ints, counts: OutInts, under: OutInts
) -> int:
    """Adds up each block's values in `counts`. Returns the bytes of text, or -1 if a row is malformed."""
    text_size = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row] + head, offsets[row + 1]
        if end == offsets[row]:
            continue
        for block in range(len(kinds)):
            count = 1 if parents[block] < 0 else under[parents[block]]
            counts[block] += count if parents[block] >= 0 else 0
            start, at = at, end_of_run(data, at, count, end)
            if at > end:
                return -1
            under[block] = 0 if kinds[block] == FIXED else total_length(data, start, count, end - at)
            if under[block] > end - at:
                return -1
            text = under[block] if kinds[block] == TEXT else 0
            text_size += text
            at += text
            counts[len(kinds) + block] += text
        if at != end:
            return -1
    return text_size


@kernel
def unpack_rows(
    kinds: Ints, parents: Ints, fixed: int, skip: int, data: Bytes, offsets: Ints
) -> tuple[bool, BoolMatrix, IntMatrix, Ints, Bools, Ints, Bytes]:
    """Unpacks rows into flat buffers. The first result is False if any row is malformed."""
    rows, blocks = len(offsets) - 1, len(kinds)
    counts = np.zeros(2 * blocks, np.int64)  # Values of each block, then its bytes of text.
    under = np.zeros(blocks, np.int64)
    text_size = _measure(kinds, parents, skip + 9 * fixed, data, offsets, counts, under)
    cursors = np.zeros((blocks + 1, 2), np.int64)
    for block in range(blocks):
        counts[block] += rows if parents[block] < 0 else 0
        cursors[block + 1, 0] = cursors[block, 0] + counts[block] + 1
        cursors[block + 1, 1] = cursors[block, 1] + counts[blocks + block]
    fixed_valid, fixed_words = np.empty((fixed, rows), np.bool_), np.empty((fixed, rows), np.int64)
    valid, words = np.empty(cursors[blocks, 0], np.bool_), np.empty(cursors[blocks, 0], np.int64)
    text = np.empty(max(text_size, 0), np.uint8)
    for block in range(blocks):
        words[cursors[block, 0]] = 0
    for row in range(rows if text_size >= 0 else 0):
        at, present = offsets[row] + skip, offsets[row + 1] > offsets[row]
        for i in range(index(fixed)):
            fixed_valid[i, index(row)] = present and data[index(at) + i] != 0
            fixed_words[i, index(row)] = load_word(data, at + fixed + 8 * int(np.int64(i))) if present else 0
        at += 9 * fixed
        for block in range(blocks):
            to = cursors[block, 0]
            if not present:
                if parents[block] < 0:
                    valid[to], words[to + 1] = False, words[to]
                    cursors[block, 0] += 1
                continue
            count = 1 if parents[block] < 0 else under[parents[block]]
            cursors[block, 0] += count
            at = read_run(data, at, count, valid, to, words, to + (kinds[block] != FIXED))
            if kinds[block] == FIXED:
                continue
            for j in range(to, to + count):
                words[index(j + 1)] += words[index(j)]
            under[block] = words[to + count] - words[to]
            if kinds[block] == TEXT:
                copy_bytes(text, cursors[block, 1], data, at, under[block])
                cursors[block, 1] += under[block]
                at += under[block]
    return text_size >= 0, fixed_valid, fixed_words, counts, valid, words, text


@kernel
def append_bytes(
    data: Bytes, offsets: Ints, rows: Ints, added: Bytes, bounds: Ints, joined: OutBytes, ends: OutInts
) -> None:
    """The kernel of `append_to_rows`."""
    ends[0] = part = 0
    for row in range(len(offsets) - 1):
        copy_bytes(joined, ends[row], data, offsets[row], offsets[row + 1] - offsets[row])
        if part < len(rows) and rows[part] == row:
            at = offsets[row + 1] + bounds[part]
            copy_bytes(joined, at, added, bounds[part], bounds[part + 1] - bounds[part])
            part += 1
        ends[row + 1] = offsets[row + 1] + bounds[part]
