"""How late a source's rows reach the store, and the `delay` under which a backfill best matches that."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from skewless.consistency.causes.records import Records
from skewless.consistency.causes.stored import read_group
from skewless.consistency.differences import Lag, differing, taken
from skewless.feature_defs.parsing import format_duration
from skewless.offline.lookup import Winners
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import GroupRead, Scene, Source, SourceRows

_MAX_ROWS_TRIED = 50_000
_SHARES_TRIED = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
_UNITS_MS = (3_600_000, 60_000, 1_000, 100, 1)


def lags(scene: Scene, source: Source, winners: Winners, records: Records) -> list[Lag]:
    """For each leaf, over the rows committed since serving began: history loaded before is not late."""
    served = np.flatnonzero(~winners.degraded)
    trial = _Trial(scene, source, winners, served[:: len(served) // _MAX_ROWS_TRIED + 1].copy(), records)
    found = []
    for leaf in () if source.is_timeless else source.leaves:
        rows = records.archived(leaf)
        if rows.commit is None or not (live := rows.commit > winners.pin[served].min()).any():
            continue
        lag_ms = np.maximum(records.commit_ms[rows.commit[live]] - rows.time_ms[live], 0)
        median, p99, longest = np.quantile(lag_ms, (0.5, 0.99, 1), method="nearest").tolist()
        late = trial.mismatches(leaf, None)
        left = {delay_ms: trial.mismatches(leaf, delay_ms) for delay_ms in _delays_to_try(lag_ms)}
        best = min(left, key=left.__getitem__)
        delay = format_duration(best) if left[best] < late else None
        if late:
            found.append(
                Lag(leaf.name, len(lag_ms), median, p99, longest, late, delay, min(left[best], late))
            )
    return found


def _delays_to_try(lag_ms: Ints) -> list[int]:
    """Round ones come first, and so win a tie."""
    exact = np.quantile(lag_ms, _SHARES_TRIED, method="nearest").tolist()
    units = [next(unit for unit in _UNITS_MS if unit == 1 or lag >= 5 * unit) for lag in exact]
    return list(
        dict.fromkeys([*(round(lag / unit) * unit for lag, unit in zip(exact, units, strict=True)), *exact])
    )


class _Trial:
    """Backfills from the archive, so that nothing but lateness sets a result apart from what was served."""

    def __init__(self, scene: Scene, source: Source, winners: Winners, rows: Ints, records: Records) -> None:
        self._source, self._records = source, records
        self._reads = [read for read in scene.reads if read.group.source.name == source.name]
        bindings = {name for read in self._reads for name in read.group.bindings}
        self._keys = taken({name: winners.columns[name] for name in bindings}, rows)
        self._time_ms, self._pins = winners.time_ms[rows], winners.pin[rows]
        self._served = [self._read(read, records.archived(source)) for read in self._reads]

    def mismatches(self, leaf: Source, delay_ms: int | None) -> int:
        """In how many rows a backfill is off, if `leaf` has this delay, or else its declared arrival."""
        parts = [self._records.archived(one) for one in self._source.leaves if one.name != leaf.name]
        own = self._records.archived(leaf)
        arrival_ms = own.arrival_ms if delay_ms is None else own.time_ms + delay_ms
        on_time = replace(own, arrival_ms=arrival_ms, commit=np.zeros(len(own), np.int64))
        rows = SourceRows.concat(self._source, [*parts, on_time])
        differs = np.zeros(len(self._time_ms), np.bool_)
        for read, served in zip(self._reads, self._served, strict=True):
            backfilled = self._read(read, rows)
            for name in read.features:
                differs |= differing(backfilled[name], served[name])
        return int(differs.sum())

    def _read(self, read: GroupRead, rows: SourceRows) -> Mapping[str, Column]:
        return read_group(read, self._keys, self._time_ms, rows, self._pins)
