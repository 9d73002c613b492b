"""Joins impressions to the wins in the stage logs, of every plan that served the scene."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from skewless.offline.engines import Partitioned, Span
from skewless.offline.lookup import (
    History,
    JoinSide,
    LoggedWins,
    PlanLogs,
    SceneLogs,
    StateReader,
    why_no_match,
)
from skewless.offline.samples.counts import SampleCounts, SampleFeatures, WinCounts
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.joined import JoinedImpressions, SelectedSamples, allowing_for_skew
from skewless.offline.samples.served import ServedFeatures, ServedSamples
from skewless.pipelines.columns import (
    BOOL,
    NO_INTS,
    STRING,
    Column,
    DataType,
    is_sorted,
    offsets_of,
    owner_rows,
)
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, ImpressionOutcome, ServedWins, join_wins
from skewless.pipelines.specs import Scene


class _JoinedWins:
    """The `RequestJoin` of impressions and logs.

    Wins are numbered through the plans, in order of fingerprint.
    """

    def __init__(self, scene: Scene, log: ImpressionLog, *by_plan: SceneLogs) -> None:
        key = {name: scene.columns[name] for name in scene.key}
        log.require({REQUEST_ID: STRING, **key}, "impressions meet logged wins by request id and key")
        self.scene, self.log, self._served = scene, log, [LoggedWins.of(logs) for logs in by_plan]
        self._starts = offsets_of(np.array([len(wins) for wins in self._served], np.int64))
        identity, time_ms, served = log.identity(scene), log.rows.time_ms, self.served_wins()
        self._wins, self.outcomes = join_wins(log.spec, identity, time_ms, served)
        self.request_ms = np.append(served.request_ms, 0)[self._wins]
        self.is_barely_early = self.outcomes == ImpressionOutcome.TOO_EARLY
        if len(early := np.flatnonzero(self.is_barely_early)):
            own = [column.take(early) for column in identity]
            self.is_barely_early[early] = (
                join_wins(allowing_for_skew(log.spec), own, time_ms[early], served)[0] >= 0
            )

    def served_wins(self) -> ServedWins:
        served, types = self._served, self.scene.columns
        identity = [Column.concat_as(STRING, [wins.request_id for wins in served])]
        for name in self.scene.key:
            identity.append(
                Column.concat_as(types[name], [_logged_or_null(wins, name, types[name]) for wins in served])
            )
        request_ms = np.concatenate([NO_INTS, *(wins.time_ms for wins in served)])
        pins = np.concatenate([NO_INTS, *(wins.pin for wins in served)])
        return ServedWins(identity, request_ms, Column.ints(pins), Column.ints(owner_rows(self._starts)))

    def counts(self) -> WinCounts:
        lost = sum(wins.lost for wins in self._served)
        gone = sum(int(np.count_nonzero(~wins.digest.valid)) for wins in self._served)
        return WinCounts(int(self._starts[-1]) + lost, lost, gone)

    def column(self, name: str, rows: Ints) -> Column:
        """For a column that the plan of the time lacked, the impression's own is the next best."""
        type, shares = {**self.scene.columns, **self.scene.win}[name], self.by_plan(rows)
        columns = [
            wins.column(name) if wins.has(name, type) else log.column(name, type, own)
            for wins, log, own, _ in shares
        ]
        return _in_place(type, columns, shares)

    def by_plan(self, rows: Ints) -> list[ServedSamples]:
        """Returns each plan's share of these impressions."""
        numbers, shares = self._wins[rows], []
        for wins, start, end in zip(self._served, self._starts, self._starts[1:], strict=False):
            places = np.flatnonzero((numbers >= start) & (numbers < end))
            shares.append(ServedSamples(wins.take(numbers[places] - start), self.log, rows[places], places))
        return shares


class LoggedRequests:
    """Joins impressions to logged wins, and gives each sample the features that it was served."""

    def __init__(
        self,
        scene: Scene,
        history: History,
        impressions: Partitioned[ImpressionLog],
        span: Span,
        reader: StateReader,
        logs: Sequence[PlanLogs],
    ) -> None:
        self._scene, self._history, self._span, self._reader = scene, history, span, reader
        self._logs = sorted(logs, key=lambda own: own.plan.fingerprint)
        records = [own.records for own in self._logs]
        self._wins = Partitioned.together([impressions, *records], partial(_JoinedWins, scene))
        self.joined = self._wins.map(lambda wins: JoinedImpressions.of(scene, wins.log, wins))
        self._served: dict[str, ServedFeatures] = {}

    @property
    def backfilled(self) -> list[str]:
        """The features that are computed from history for some sample, as its plan did not serve them."""
        return sorted({name for served in self._served.values() for name in served.backfilled})

    def features(self, samples: Partitioned[SelectedSamples]) -> Partitioned[SampleFeatures]:
        scene = self._scene
        shares = self._wins.combine(samples, lambda wins, own: wins.by_plan(own.rows))
        spans = [self._span] * len(self._logs)
        if any(logs.scene != scene for logs in self._logs):
            # What another plan lacked has to be computed, and that must not fail if it served no sample.
            spans = [
                *shares.map(lambda own: {n: Span.of(one.wins.time_ms) for n, one in enumerate(own)})
                .total()
                .values()
            ]
        for number, (logs, served_in) in enumerate(zip(self._logs, spans, strict=True)):
            if not served_in.is_empty:
                own = shares.map(partial(_nth, number))
                self._served[logs.plan.fingerprint] = ServedFeatures(
                    scene, logs, own, served_in, self._history, self._reader, self._span
                )
        values = [served.values for served in self._served.values()]
        return Partitioned.together([self._wins, *values], _merge_plans)

    def warnings(self, counts: SampleCounts) -> Iterator[str]:
        scene, wins = self._scene, counts.wins
        assert wins is not None and scene.impressions is not None
        if wins.request_lost:
            yield (
                f"{wins.request_lost:,} of {wins.logged:,} wins have no request record, so their "
                "impressions count as no_win; the server's statistics show dropped and failed log writes"
            )
        if wins.values_gone:
            yield (
                f"{wins.values_gone:,} of {wins.logged:,} wins came after their served values were "
                "gone, so their samples are unverified"
            )
        if wins.logged == wins.request_lost:
            yield f"{self._reader.place} holds no wins of scene {scene.name!r} to join"
        elif not counts.joined and counts.outcomes.impressions > counts.outcomes.left_out.get("bad_row", 0):
            shown = self._wins.map(lambda own: JoinSide.at(own.log.identity(scene), own.log.rows.time_ms))
            served = self._wins.map(lambda own: JoinSide.at(*own.served_wins()[:2]))
            cause = why_no_match(scene.impressions.source.name, [shown], served)
            yield f"no impression joined a win: {cause}"
        for plan, features in self._served.items():
            yield from features.warnings(counts.features[plan])


def _nth(number: int, shares: Sequence[ServedSamples]) -> ServedSamples:
    return shares[number]


def _merge_plans(wins: _JoinedWins, *by_plan: tuple[ServedSamples, SampleFeatures]) -> SampleFeatures:
    shares, parts = [share for share, _ in by_plan], [part for _, part in by_plan]
    columns = {
        name: _in_place(type, [part.columns[name] for part in parts], shares)
        for name, type in wins.scene.features.items()
    }
    verified = _in_place(BOOL, [Column.bools(part.verified) for part in parts], shares).is_true
    degraded = _in_place(BOOL, [Column.bools(part.degraded) for part in parts], shares).is_true
    counts = {plan: own for part in parts for plan, own in part.counts.items()}
    return SampleFeatures(columns, verified, degraded, counts, wins.counts())


def _in_place(type: DataType, columns: Sequence[Column], shares: Sequence[ServedSamples]) -> Column:
    """Puts the values of the plans' shares back in the order of the impressions."""
    joined, places = (
        Column.concat_as(type, columns),
        np.concatenate([NO_INTS, *(share.places for share in shares)]),
    )
    return joined if is_sorted(places) else joined.take(np.argsort(places, kind="stable"))


def _logged_or_null(wins: LoggedWins, name: str, type: DataType) -> Column:
    return wins.column(name) if wins.has(name, type) else Column.nulls(type, len(wins))
