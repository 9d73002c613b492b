"""The online side of a check: what each winner was served, as far as that can be proved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skewless.consistency.differences import patched
from skewless.errors import StateError
from skewless.files import Place
from skewless.offline.engines import MemoryEngine, Partitioned, take_rows
from skewless.offline.lookup import (
    ArchiveFeatures,
    Computed,
    FeatureReader,
    LoggedWins,
    SceneLogs,
    SceneRows,
    StateReader,
    Winners,
    compute_features,
    features_at,
    rebuild_served,
)
from skewless.online.serving import stored_now
from skewless.pipelines.columns import Column, first_rows, match_codes
from skewless.pipelines.execution import row_digests
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Scene, SourceRows, downstream_of, reads_by_feature


class Evidence(IntEnum):
    """How a served row is known."""

    NONE = 0  # Nothing gives its digest. The rebuilt row stands in.
    LOG = 1  # Rebuilt from the logs and the archive.
    STORE = 2  # Rebuilt with values that the store holds now.
    AUDIT = 3  # Logged in full.


@dataclass
class ServedRows:
    """The scene's features and all values behind them, with the `Evidence` for each row."""

    columns: dict[str, Column]
    evidence: Ints
    store_errors: list[str]

    def correct(self, rows: Ints, columns: Mapping[str, Column], evidence: Evidence) -> None:
        self.evidence[rows] = evidence
        for name in columns.keys() & self.columns.keys():
            self.columns[name] = patched(self.columns[name], rows, columns[name])


class _Audits(NamedTuple):
    """Holds the `audited` winners, those of them that are `unverified`, and what those have `logged`."""

    audited: Ints
    unverified: Ints
    logged: SceneRows


def served_rows(
    scene: Scene,
    wins: Partitioned[LoggedWins],
    winners: Partitioned[Winners],
    state: Place,
    archive: FeatureReader,
    *,
    has_audits: bool,
) -> Partitioned[ServedRows]:
    """Returns the rebuilt rows.

    Those that do not verify are corrected from the store or an audit, if possible.
    """
    if not has_audits:
        return winners.map(partial(_with_store, scene, state))
    audits = wins.combine(winners, _audits)
    # An audit has only the listed features, so the values between them are computed anew.
    computed = compute_features(
        scene, [*_logged(scene), *scene.features], audits.map(lambda own: own.logged), archive
    )

    def with_audits(rebuilt: Winners, own: _Audits, corrected: Computed) -> ServedRows:
        served = _with_store(scene, state, rebuilt)
        unknown = np.flatnonzero(served.evidence[own.unverified] == Evidence.NONE)
        served.correct(own.unverified[unknown], take_rows(corrected.columns, unknown), Evidence.AUDIT)
        served.evidence[own.audited] = Evidence.AUDIT
        return served

    return Partitioned.together([winners, audits, computed], with_audits)


def served_in_memory(reader: StateReader, logs: SceneLogs) -> tuple[Winners, ServedRows]:
    """As `served_rows`, for logs that are in this process."""
    wins, archive = Partitioned.of(LoggedWins.of(logs)), ArchiveFeatures(MemoryEngine(), reader)
    winners = rebuild_served(logs.scene, wins, archive)
    served = served_rows(logs.scene, wins, winners, reader.place, archive, has_audits=True)
    return winners.only(), served.only()


def audited_rows(call: Ints, index: Ints, audited_call: Ints, audited_index: Ints) -> tuple[Ints, Ints]:
    """Returns the winners that have an audit record, and the rows of those records."""
    known, wanted, count = match_codes(
        [Column.ints(audited_call), Column.ints(audited_index)], [Column.ints(call), Column.ints(index)]
    )
    rows = np.flatnonzero(wanted >= 0)
    return rows, first_rows(known, count)[wanted[rows]]


def suspects(scene: Scene) -> list[str]:
    """Returns what can be wrong in an unverified row: whatever was not logged as it was served."""
    pinned = downstream_of(scene, scene.stored_at("impression"), given=_logged(scene))
    names = dict.fromkeys((*scene.features, *reads_by_feature(scene)))
    return [name for name in names if name in pinned] or list(scene.features)


def _audits(wins: LoggedWins, winners: Winners) -> _Audits:
    logs = wins.logs
    audited, records = audited_rows(winners.call, winners.index, logs.audits.call, logs.audits.index)
    rows, records = audited[~winners.verified[audited]], records[~winners.verified[audited]]
    given = {name: winners.columns[name].take(rows) for name in _logged(logs.scene)}
    given |= take_rows(logs.audits.columns, records)
    return _Audits(audited, rows, SceneRows(given, winners.time_ms[rows], winners.pin[rows]))


def _with_store(scene: Scene, state: Place, winners: Winners) -> ServedRows:
    served = ServedRows(dict(winners.columns), np.where(winners.verified, Evidence.LOG, Evidence.NONE), [])
    unverified = np.flatnonzero(winners.digest.valid & ~winners.verified)
    if len(unverified) and scene.stored_at("impression") and not state.root:
        try:
            _correct_from_store(served, Path(state.path), scene, winners, unverified)
        except StateError as error:
            served.store_errors.append(str(error))
    return served


def _correct_from_store(served: ServedRows, state: Path, scene: Scene, winners: Winners, rows: Ints) -> None:
    """A stored value that the archive never saw may still be there. The digest tells if it was served."""
    time_ms = winners.time_ms[rows]
    logged = {name: winners.columns[name].take(rows) for name in _logged(scene)}
    pinned = {name: winners.columns[name].take(rows) for name in scene.stored_at("impression")}
    now = stored_now(scene, state, logged, time_ms)
    for names in _guesses(scene):
        given = logged | pinned | {name: now[name] for name in names}
        columns = features_at(scene, given, time_ms, SourceRows.empty).columns
        proved: Bools = row_digests(scene, columns, np.arange(len(rows))) == winners.digest.values[rows]
        found = np.flatnonzero(proved & (served.evidence[rows] == Evidence.NONE))
        served.correct(rows[found], take_rows(columns, found), Evidence.STORE)


def _guesses(scene: Scene) -> Iterator[tuple[str, ...]]:
    """Yields one group at a time, as the others may have been updated since, and then all of them."""
    groups = [read.features for read in scene.reads if read.stage == "impression"]
    yield from groups
    if len(groups) > 1:
        yield tuple(scene.stored_at("impression"))


def _logged(scene: Scene) -> list[str]:
    return [*scene.logged_per_request, *scene.logged_per_winner]
