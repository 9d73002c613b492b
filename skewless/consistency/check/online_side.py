"""The online side of a check: what each winner was served, as far as that can be proved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from skewless.consistency.differences import patched, taken
from skewless.errors import StateError
from skewless.offline.lookup import SceneLogs, StateReader, Winners, features_at
from skewless.online.serving import stored_now
from skewless.pipelines.columns import Column, first_rows, match_codes
from skewless.pipelines.execution import row_digests
from skewless.pipelines.formats.stage_logs import AuditRecords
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
    """The scene's features and all values behind them, with an `Evidence` for each row."""

    columns: dict[str, Column]
    evidence: Ints
    warnings: list[str]

    def correct(self, rows: Ints, columns: Mapping[str, Column], evidence: Evidence) -> None:
        self.evidence[rows] = evidence
        for name in columns.keys() & self.columns.keys():
            self.columns[name] = patched(self.columns[name], rows, columns[name])


def served_rows(reader: StateReader, logs: SceneLogs, winners: Winners) -> ServedRows:
    served = ServedRows(dict(winners.columns), np.where(winners.verified, Evidence.LOG, Evidence.NONE), [])
    unverified = np.flatnonzero(winners.digest.valid & ~winners.verified)
    if len(unverified) and logs.scene.stored_at("impression") and not reader.place.root:
        try:
            _correct_from_store(served, Path(reader.place.path), logs, winners, unverified)
        except StateError as error:
            served.warnings.append(f"the store could not help to trace unverified rows: {error}")
    rows, records = audited_rows(winners, logs.audits)
    unknown = served.evidence[rows] == Evidence.NONE
    if unknown.any():
        _correct_from_audits(served, reader, logs, winners, rows[unknown], records[unknown])
    served.evidence[rows] = Evidence.AUDIT
    return served


def audited_rows(winners: Winners, audits: AuditRecords) -> tuple[Ints, Ints]:
    """The winners that have a row in `audits`, and those rows."""
    known, wanted, count = match_codes(
        [Column.ints(audits.call), Column.ints(audits.index)],
        [Column.ints(winners.call), Column.ints(winners.index)],
    )
    rows = np.flatnonzero(wanted >= 0)
    return rows, first_rows(known, count)[wanted[rows]]


def suspects(scene: Scene) -> list[str]:
    """What can be wrong in a row that does not verify: whatever was not logged as it was served."""
    pinned = downstream_of(scene, scene.stored_at("impression"), given=_logged(scene))
    names = dict.fromkeys((*scene.features, *reads_by_feature(scene)))
    return [name for name in names if name in pinned] or list(scene.features)


def _correct_from_audits(
    served: ServedRows, reader: StateReader, logs: SceneLogs, winners: Winners, rows: Ints, records: Ints
) -> None:
    """An audit has the listed features only, so the values between them are computed anew."""
    given = {name: winners.columns[name].take(rows) for name in _logged(logs.scene)}
    given |= taken(logs.audits.columns, records)
    stored, pins = reader.stored(int(winners.pin.max())), winners.pin[rows]
    computed = features_at(logs.scene, given, winners.time_ms[rows], stored, pins=pins)
    served.correct(rows, computed.columns, Evidence.AUDIT)


def _correct_from_store(
    served: ServedRows, state: Path, logs: SceneLogs, winners: Winners, rows: Ints
) -> None:
    """A stored value that the archive never saw may still be there. The digest tells if it was served."""
    scene, time_ms = logs.scene, winners.time_ms[rows]
    logged = {name: winners.columns[name].take(rows) for name in _logged(scene)}
    pinned = {name: winners.columns[name].take(rows) for name in scene.stored_at("impression")}
    now = stored_now(scene, state, logged, time_ms)
    for names in _guesses(scene):
        given = logged | pinned | {name: now[name] for name in names}
        columns = features_at(scene, given, time_ms, SourceRows.empty).columns
        proved: Bools = row_digests(scene, columns, np.arange(len(rows))) == winners.digest.values[rows]
        found = np.flatnonzero(proved & (served.evidence[rows] == Evidence.NONE))
        served.correct(rows[found], taken(columns, found), Evidence.STORE)


def _guesses(scene: Scene) -> Iterator[tuple[str, ...]]:
    """One group at a time, as the others may have been updated since; then all of them."""
    groups = [read.features for read in scene.reads if read.stage == "impression"]
    yield from groups
    if len(groups) > 1:
        yield tuple(scene.stored_at("impression"))


def _logged(scene: Scene) -> list[str]:
    return [*scene.logged_per_request, *scene.logged_per_winner]
