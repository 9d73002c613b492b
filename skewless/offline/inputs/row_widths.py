"""Measures input files: how many rows they have, and how large a row is in memory."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.parquet as pq

from skewless.offline.io.listing import DataFile
from skewless.offline.io.readers import open_parquet, wanted_columns

_PROBED_ROWS = 128
_PROBED_PLACES = 3
_HEAD_BYTES = 4 << 20
_VALUE_BYTES = 8


def spread(count: int) -> list[int]:
    """Returns a few of the numbers below `count`, from the first to the last."""
    return sorted({(count - 1) * place // (_PROBED_PLACES - 1) for place in range(_PROBED_PLACES) if count})


def probed_row_bytes(file: DataFile, wanted: Collection[str] | None) -> float:
    """Returns the greatest mean size of the first rows among a few row groups of a Parquet file.

    Only this shows long text that repeats, which a file holds once in a dictionary.
    """
    with open_parquet(file) as parquet:
        columns = wanted_columns(parquet.schema_arrow.names, wanted)
        if not any(leaf.physical_type == "BYTE_ARRAY" for leaf in parquet.schema):
            return 0
        heads = (
            next(parquet.iter_batches(_PROBED_ROWS, [group], columns, use_threads=False), None)
            for group in spread(parquet.num_row_groups)
        )
        return max((_decoded_bytes(head) / len(head) for head in heads if head), default=0)


def _decoded_bytes(rows: pa.RecordBatch) -> int:
    decoded = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in rows.columns)
    return sum(column.nbytes for column in decoded)


def stated_row_bytes(footer: pq.FileMetaData, wanted: Collection[str] | None) -> list[float]:
    """Returns the size of a row in each row group, from the footer's counts of values and of bytes."""
    paths = [leaf.path for leaf in footer.schema]
    read = set(wanted_columns([*paths, *(path.partition(".")[0] for path in paths)], wanted) or ())
    leaves = [n for n, path in enumerate(paths) if wanted is None or read & {path, path.partition(".")[0]}]

    def of_group(group: pq.RowGroupMetaData) -> float:
        chunks = map(group.column, leaves)
        size = sum(max(chunk.total_uncompressed_size, _VALUE_BYTES * chunk.num_values) for chunk in chunks)
        return size / max(group.num_rows, 1)

    return [of_group(footer.row_group(number)) for number in range(footer.num_row_groups)]


def plain_bytes_and_lines(file: DataFile) -> tuple[int, int]:
    """Returns the size of a file once uncompressed, and its lines, both scaled up from those of its start."""
    size = file.filesystem.get_file_info(file.path).size
    with file.filesystem.open_input_file(file.path) as stored:
        stream = pa.CompressedInputStream(stored, codec) if (codec := file.codec()) else stored
        head = stream.read(_HEAD_BYTES)
        scale = size / max(stored.tell(), 1) if len(head) == _HEAD_BYTES else 1
    return int(len(head) * scale), int((head.count(b"\n") + 1) * scale)
