"""Recomputes a group's features from the files, from the archive, and from what lies between the two."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from skewless.consistency.causes.row_differences import SUSPECTS, RowDifferences
from skewless.consistency.differences import differing, rounded
from skewless.feature_defs.parsing.schema import Cause
from skewless.offline.engines import Partitioned, key_partitions, look_up
from skewless.offline.lookup import KeyTimes, SceneRows
from skewless.pipelines.aggregation.groups import read_as_of
from skewless.pipelines.columns import NO_INTS, Column
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import GroupRead

Answer = TypeVar("Answer")


class Replay(NamedTuple):
    """A stored feature as the files give it, and as the archive does.

    `needed` has a bit for each of the `SUSPECTS` that it takes to get from the one to the other.
    """

    offline: Column
    archived: Column
    needed: Ints

    def causes(self, served: Column, degraded: Bools) -> dict[Cause, Bools]:
        """Returns the rows in which each cause moves the value from the offline one to the served one."""
        offline, archived = self.offline, self.archived
        differs = differing(offline, served)
        last_bits = differs & rounded(offline, served)
        differs &= ~last_bits
        found = {cause: differs & ((self.needed >> bit) & 1 == 1) for bit, cause in enumerate(SUSPECTS)}
        unfounded, nearly = differs & differing(archived, served), rounded(archived, served)
        return found | {
            "degraded": differs & degraded & differing(offline, archived),
            "store_fault": unfounded & ~nearly,
            "rounding": last_bits | (unfounded & nearly) | found["rounding"],
        }


def replay(
    read: GroupRead, rows: Partitioned[SceneRows], differences: Partitioned[RowDifferences]
) -> Partitioned[dict[str, Replay]]:
    """Replays the features of `read` for rows that have pins. `differences` are by the group's key."""
    nulls = {name: Column.nulls(read.group.features[name].type, 0) for name in read.features}
    empty = {name: Replay(column, column, NO_INTS) for name, column in nulls.items()}
    return rows.combine(
        look_up_by_key(read, rows, differences, partial(_replay, read), empty), partial(_by_row, read)
    )


def look_up_by_key(
    read: GroupRead,
    rows: Partitioned[SceneRows],
    differences: Partitioned[RowDifferences],
    answer: Callable[[RowDifferences, KeyTimes], Answer],
    empty: Answer,
) -> Partitioned[Answer]:
    """Answers each of the rows' keys where its source rows are."""
    keys, partitions = rows.map(lambda own: own.keys_for(read)), differences.partitions
    return look_up(keys, lambda own: key_partitions(own.keys, partitions), differences, answer, empty)


def bits_by_row(read: GroupRead, rows: SceneRows, bits: Ints) -> Ints:
    """Returns, for each row, the bits that are set for any of its keys."""
    if (owners := rows.owners(read)) is None:
        return bits
    found = np.zeros(len(rows.time_ms), np.int64)
    np.bitwise_or.at(found, owners, bits)
    return found


def _by_row(read: GroupRead, rows: SceneRows, replays: Mapping[str, Replay]) -> dict[str, Replay]:
    offline = rows.by_row(read, {name: one.offline for name, one in replays.items()})
    archived = rows.by_row(read, {name: one.archived for name, one in replays.items()})
    return {
        name: Replay(offline[name], archived[name], bits_by_row(read, rows, one.needed))
        for name, one in replays.items()
    }


def _replay(read: GroupRead, differences: RowDifferences, keys: KeyTimes) -> dict[str, Replay]:
    assert keys.pins is not None
    pins, bits = keys.pins, [1 << SUSPECTS.index(cause) for cause in differences.suspects()]

    @cache  # Each set of causes costs one sweep for all keys and features.
    def under(applied: int) -> Mapping[str, Column]:
        causes = [cause for bit, cause in enumerate(SUSPECTS) if applied >> bit & 1]
        seen = pins if "late_data" in causes else np.maximum(pins, 0)
        return read_as_of(
            read.group, read.features, differences.under(causes), keys.keys, keys.time_ms, seen
        ).features

    offline, archived = under(0), under(sum(bits))
    return {
        name: Replay(
            offline[name],
            archived[name],
            _needed(name, under, bits, (pins != DEGRADED_PIN) & differing(offline[name], archived[name])),
        )
        for name in read.features
    }


def _needed(
    name: str, under: Callable[[int], Mapping[str, Column]], bits: Sequence[int], rows: Bools
) -> Ints:
    """Returns, for each of `rows`, causes that together give the archive's value, with none to spare."""
    needed, target = np.where(rows, sum(bits), 0), under(sum(bits))[name]
    before = np.zeros_like(needed)
    while (before != needed).any():
        before = needed.copy()
        for bit in bits:
            for causes in np.unique(needed[needed & bit != 0]).tolist():
                spared = ~differing(under(causes & ~bit)[name], target)
                needed[spared & (needed == causes)] &= ~bit
    return needed
