"""Joins the splits of successive snapshots, so that one task sees the copies of a row and can merge them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest

from skewless.offline.engines import Split
from skewless.pipelines.intake import RawBatch

_GROUPS_PER_TASK = 32


def side_by_side(groups: Sequence[Sequence[Split]]) -> list[Split]:
    """Returns splits that each read, in turn, the splits at one position in several of the groups.

    An export that is sorted or partitioned by key has nearly the same rows at the same position every day.
    """
    joined = []
    for start in range(0, len(groups), _GROUPS_PER_TASK):
        for position in zip_longest(*groups[start : start + _GROUPS_PER_TASK]):
            own = [split for split in position if split is not None]
            work_bytes, batches = sum(split.work_bytes for split in own), sum(split.batches for split in own)
            joined.append(Split(work_bytes, partial(_read_in_turn, own), batches))
    return joined


def _read_in_turn(splits: Sequence[Split]) -> Iterator[RawBatch]:
    for split in splits:
        yield from split.read()
