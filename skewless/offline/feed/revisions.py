"""Finds the rows of `stream samples --eager` output that a later revision replaces or withdraws."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from skewless.offline.feed.batch import WEIGHT
from skewless.offline.feed.sample_files import SampleFile
from skewless.pipelines.columns import hash_text
from skewless.pipelines.jit import Floats, Ints

_SAMPLE_ID, _REVISION, _CORRECTION = "sample_id", "revision", "correction"
_EAGER_COLUMNS = {_SAMPLE_ID: pa.string(), _REVISION: pa.int64(), _CORRECTION: pa.bool_()}


def with_final_revisions(files: Sequence[SampleFile], columns: Sequence[str]) -> list[SampleFile]:
    """Marks every row of a sample as superseded but its last, and that one too if it withdraws the sample.

    A trainer that asks for the `revision` or `correction` among its `columns` handles revisions itself, so
    nothing is marked. Only the ids of revised samples are held in memory.
    """
    row_groups = [
        (place, number)
        for place, file in enumerate(files)
        if _EAGER_COLUMNS.items() <= file.types.items()
        for number in range(len(file.row_groups))
    ]
    if not row_groups or {_REVISION, _CORRECTION} & set(columns):
        return list(files)

    revised = np.concatenate([_revised(files[place], number) for place, number in row_groups], axis=1)
    ids, revisions = revised[:, np.lexsort(revised[::-1])]
    superseded: list[dict[int, Ints]] = [{} for _ in files]
    for place, number in row_groups if len(ids) else ():
        own_ids, own_revisions, weights = _read(files[place], number)
        last = ids.searchsorted(own_ids, "right") - 1
        is_replaced = (ids[last] == own_ids) & (revisions[last] > own_revisions)
        if len(rows := np.flatnonzero(is_replaced | (weights == 0))):
            superseded[place][number] = rows
    return [replace(file, superseded=rows) for file, rows in zip(files, superseded, strict=True)]


def _revised(file: SampleFile, row_group: int) -> Ints:
    """Returns two rows: the ids and the revisions of the rows that are not the first of their sample."""
    ids, revisions, _ = _read(file, row_group)
    return np.stack([ids, revisions])[:, revisions > 0]


def _read(file: SampleFile, row_group: int) -> tuple[Ints, Ints, Floats]:
    """Reads the hash of each row's sample id, its revision and its weight."""
    column = file.read(row_group, [_SAMPLE_ID, _REVISION]).column
    return hash_text(column(_SAMPLE_ID)), column(_REVISION).values, column(WEIGHT).values
