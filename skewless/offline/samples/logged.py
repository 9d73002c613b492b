"""Impressions joined to the stage logs of every plan that served the scene."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from skewless.offline.lookup import History, LoggedWins, StateReader
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.requests import SampleFeatures
from skewless.offline.samples.served import served_features
from skewless.pipelines.columns import BOOL, NO_INTS, STRING, Column, DataType, offsets_of, owner_rows
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, ServedWins, join_wins, why_nothing_matched
from skewless.pipelines.specs import Scene


class LoggedRequests:
    """Wins are numbered through all plans' logs, one plan after another."""

    def __init__(self, scene: Scene, log: ImpressionLog, reader: StateReader, history: History) -> None:
        key = {name: scene.columns[name] for name in scene.key}
        log.require({REQUEST_ID: STRING, **key}, "impressions meet logged wins by request id and key")
        self._scene, self._log, self._reader, self._history = scene, log, reader, history
        by_plan = sorted(reader.logs(scene.name), key=lambda logs: logs.plan.fingerprint)
        self._served = [LoggedWins.of(logs) for logs in by_plan]
        self._starts = offsets_of(np.array([len(wins) for wins in self._served], np.int64))

        served = self._win_keys(key)
        won, request_ms = served.identity, served.request_ms
        identity = [log.rows.columns[name] for name in (REQUEST_ID, *key)]
        wins, self.outcomes = join_wins(log.spec, identity, log.rows.time_ms, served)
        self._wins = wins
        self.request_ms = np.append(request_ms, 0)[self._wins]
        self._warnings = loss_warnings(self._win_counts())
        if not len(request_ms):
            self._warnings.append(f"{reader.place} holds no wins of scene {scene.name!r} to join")
        elif len(wins) and (wins < 0).all():
            cause = why_nothing_matched(log.spec.source.name, identity, log.rows.time_ms, won, request_ms)
            self._warnings.append(f"no impression joined a win: {cause}")

    def column(self, name: str, rows: Ints) -> Column:
        type = {**self._scene.columns, **self._scene.win}[name]
        parts, restore = self._by_plan(rows)
        return Column.concat_as(type, [self._column(wins, name, type, part) for wins, part in parts]).take(
            restore
        )

    def features(self, rows: Ints, shown: Ints) -> SampleFeatures:
        scene = self._scene
        by_plan, restore = self._by_plan(rows)
        parts = [
            served_features(scene, wins, self._log, part, self._reader, self._history)
            for wins, part in by_plan
        ]
        sizes = [len(part) for _, part in by_plan]
        hit_rates = {
            group: float(np.average([part.hit_rates[group] for part in parts], weights=sizes))
            for group in (parts[0].hit_rates if parts else ())
        }
        verified = (
            Column.concat_as(BOOL, [Column.bools(part.verified) for part in parts]).take(restore).is_true
        )
        return SampleFeatures(
            {
                name: Column.concat_as(type, [part.columns[name] for part in parts]).take(restore)
                for name, type in scene.features.items()
            },
            verified,
            hit_rates,
            sum((Counter(part.capped) for part in parts), Counter()),
            [*self._warnings, *(warning for part in parts for warning in part.warnings)],
            backfilled=sorted({name for part in parts for name in part.backfilled}),
            missing=sorted({name for part in parts for name in part.missing}),
            plans={wins.logs.plan.fingerprint: len(wins) for wins, _ in by_plan},
            wins=self._win_counts(),
            degraded=np.concatenate([NO_INTS, *(wins.pin for wins, _ in by_plan)])[restore] == DEGRADED_PIN,
        )

    def _win_keys(self, key: Mapping[str, DataType]) -> ServedWins:
        served = self._served
        identity = [Column.concat_as(STRING, [wins.request_id for wins in served])]
        for name, type in key.items():
            identity.append(Column.concat_as(type, [_logged_or_null(wins, name, type) for wins in served]))
        request_ms = np.concatenate([NO_INTS, *(wins.time_ms for wins in served)])
        pins = np.concatenate([NO_INTS, *(wins.pin for wins in served)])
        return ServedWins(identity, request_ms, Column.ints(pins), Column.ints(owner_rows(self._starts)))

    def _by_plan(self, rows: Ints) -> tuple[list[tuple[LoggedWins, Ints]], Ints]:
        """Each plan's share of `rows` with their wins, and the order that puts the shares back together."""
        numbers = self._wins[rows]
        plans = np.searchsorted(self._starts, numbers, "right") - 1
        parts, restore, done = [], np.empty(len(rows), np.int64), 0
        for plan, wins in enumerate(self._served):
            if len(places := np.flatnonzero(plans == plan)):
                parts.append((wins.take(numbers[places] - self._starts[plan]), rows[places]))
                restore[places] = done + np.arange(len(places))
                done += len(places)
        return parts, restore

    def _column(self, wins: LoggedWins, name: str, type: DataType, rows: Ints) -> Column:
        """As served. For a column that the plan of the time lacked, the impression's own is the next best."""
        return wins.column(name) if wins.has(name, type) else self._log.column(name, type, rows)

    def _win_counts(self) -> dict[str, int]:
        lost = sum(wins.lost for wins in self._served)
        gone = sum(int(np.count_nonzero(~wins.digest.valid)) for wins in self._served)
        return {"logged": int(self._starts[-1]) + lost, "request_lost": lost, "values_gone": gone}


def loss_warnings(counts: Mapping[str, int]) -> list[str]:
    warnings = []
    if counts["request_lost"]:
        warnings.append(
            f"{counts['request_lost']:,} of {counts['logged']:,} wins have no request record, so their "
            "impressions count as no_win; the server's statistics show dropped and failed log writes"
        )
    if counts["values_gone"]:
        warnings.append(
            f"{counts['values_gone']:,} of {counts['logged']:,} wins came after their served values were "
            "gone, so their samples are unverified"
        )
    return warnings


def _logged_or_null(wins: LoggedWins, name: str, type: DataType) -> Column:
    return wins.column(name) if wins.has(name, type) else Column.nulls(type, len(wins))
