"""Stores a fitted vocabulary as one Parquet file, which a plan carries and a model's code can also read."""

import functools
import hashlib

import numpy as np
import pyarrow as pa

from skewless.pipelines.columns import NO_INTS, Column, all_true, from_arrow, map_of, to_table
from skewless.pipelines.specs import Vocabulary

NULL_ID, UNKNOWN_ID, FIRST_KNOWN_ID = 0, 1, 2


def encode_vocabulary(name: str, values: Column, ids: Column) -> Vocabulary:
    """Encodes values and their ids. `values` must be distinct and sorted, so that reading needs no sort."""
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(to_table({"value": values, "id": ids}), sink, compression="zstd", use_dictionary=False)
    return Vocabulary(name, _digest(values, ids), len(values), sink.getvalue().to_pybytes())


@functools.lru_cache(maxsize=64)
def _decoded(parquet: bytes) -> tuple[Column, Column, str]:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(pa.BufferReader(parquet)).read(["value", "id"])
    values, ids = from_arrow(table["value"]), from_arrow(table["id"])
    return values, ids, _digest(values, ids)


def id_map(vocabulary: Vocabulary) -> Column:
    """Returns a one-row map from value to id. Raises `ValueError` if the entries do not match the digest."""
    try:
        values, ids, digest = _decoded(vocabulary.parquet)
    except (pa.ArrowException, OSError, KeyError, StopIteration) as error:
        raise ValueError("it is not a Parquet file of values and ids") from error
    if (digest, len(values)) != (vocabulary.digest, vocabulary.size):
        raise ValueError("its entries are not those that were fitted")
    offsets = np.array([0, len(values)], np.int64)
    return Column(map_of(values.type, ids.type), all_true(1), NO_INTS, offsets, (values, ids))


def _digest(values: Column, ids: Column) -> str:
    """Hashes the entries and not the file, because the file's bytes differ between releases of Arrow."""
    digest = hashlib.sha256(str(values.type).encode())
    for array in (values.offsets, values.values, ids.values):
        digest.update(array.data)
    return digest.hexdigest()[:16]
