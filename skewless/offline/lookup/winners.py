"""Rebuilds the rows that winners were served, from the stage logs and the archive, and verifies them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from skewless.offline.engines import Partitioned
from skewless.offline.lookup.point_in_time import (
    Computed,
    FeatureReader,
    LocalFeatures,
    SceneRows,
    compute_features,
)
from skewless.offline.lookup.state_reader import SceneLogs, StateReader
from skewless.pipelines.columns import Column, DataType
from skewless.pipelines.execution import row_digests
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.joins import distinct_wins, requests_of
from skewless.pipelines.specs import Scene


@dataclass(frozen=True)
class LoggedWins:
    """Holds the distinct wins of some logs, as rows of the win records and of their requests' records.

    `lost` counts the wins that are left out because their request's record is missing.
    """

    logs: SceneLogs
    win_rows: Ints
    request_rows: Ints
    lost: int

    @staticmethod
    def of(logs: SceneLogs) -> LoggedWins:
        """Returns the wins in order of call and index."""
        wins = logs.wins
        content = [wins.digest, *(wins.columns[name] for name in sorted(wins.columns))]
        win_rows = distinct_wins(wins.call, wins.index, content)
        request_rows = requests_of(wins.call[win_rows], logs.requests.call)
        found = request_rows >= 0
        return LoggedWins(logs, win_rows[found], request_rows[found], int(np.count_nonzero(~found)))

    def __len__(self) -> int:
        return len(self.win_rows)

    def take(self, rows: Ints) -> LoggedWins:
        return replace(self, win_rows=self.win_rows[rows], request_rows=self.request_rows[rows])

    def has(self, name: str, type: DataType) -> bool:
        """Whether the plan that served had this request, candidate or win column."""
        scene = self.logs.scene
        return {**scene.columns, **scene.win}.get(name) == type

    def column(self, name: str) -> Column:
        """Returns a column that was logged with the request or with the win."""
        if name in self.logs.wins.columns:
            return self.logs.wins.columns[name].take(self.win_rows)
        return self.logs.requests.columns[name].take(self.request_rows)

    @property
    def call(self) -> Ints:
        return self.logs.wins.call[self.win_rows]

    @property
    def index(self) -> Ints:
        return self.logs.wins.index[self.win_rows]

    @property
    def request_id(self) -> Column:
        return self.logs.requests.request_id.take(self.request_rows)

    @property
    def time_ms(self) -> Ints:
        return self.logs.requests.time_ms[self.request_rows]

    @property
    def pin(self) -> Ints:
        return self.logs.requests.pin[self.request_rows]

    @property
    def digest(self) -> Column:
        return self.logs.wins.digest.take(self.win_rows)


@dataclass(frozen=True)
class Winners:
    """Winners' rebuilt rows. A row is `verified` if it gives the `digest` that was logged when it was served.

    `columns` are the logged, pinned and derived ones. `digest` is null where the served values were gone.
    """

    call: Ints
    index: Ints
    request_id: Column
    time_ms: Ints
    pin: Ints
    columns: Mapping[str, Column]
    digest: Column
    verified: Bools
    lost: int
    computed: Computed

    @property
    def values_gone(self) -> Bools:
        return ~self.digest.valid

    @property
    def degraded(self) -> Bools:
        """Marks the rows that were served with every stored feature empty, as the store did not answer."""
        return self.pin == DEGRADED_PIN


def rebuild_served(
    scene: Scene, wins: Partitioned[LoggedWins], archive: FeatureReader
) -> Partitioned[Winners]:
    """Rebuilds a row for each win. `scene` is the definition that served them."""
    logged = [*scene.logged_per_request, *scene.logged_per_winner]
    rows = wins.map(
        lambda own: SceneRows({name: own.column(name) for name in logged}, own.time_ms, pins=own.pin)
    )
    return wins.combine(compute_features(scene, logged, rows, archive), _verify)


def rebuild(reader: StateReader, wins: LoggedWins) -> Winners:
    """As `rebuild_served`, for wins in this process."""
    archive = LocalFeatures(reader.stored(int(wins.pin.max(initial=0))))
    return rebuild_served(wins.logs.scene, Partitioned.of(wins), archive).only()


def rebuild_winners(reader: StateReader, logs: SceneLogs) -> Winners:
    """Rebuilds each distinct win whose request's record is there, in order of call and index."""
    return rebuild(reader, LoggedWins.of(logs))


def _verify(wins: LoggedWins, computed: Computed) -> Winners:
    scene, digest = wins.logs.scene, wins.digest
    columns = {**computed.columns, **{name: wins.column(name) for name in scene.win}}
    verified = digest.valid & (digest.values == row_digests(scene, columns, np.arange(len(wins))))
    return Winners(
        wins.call,
        wins.index,
        wins.request_id,
        wins.time_ms,
        wins.pin,
        columns,
        digest,
        verified,
        wins.lost,
        computed,
    )
