"""Logs wins, except those that hold a key which was forgotten after their request."""

from collections.abc import Mapping

import numpy as np

from skewless.online.lifecycle import OpenState
from skewless.online.serving.counters import RequestCounters
from skewless.online.stage_logs import ParsedToken, SceneCall, StageLog, Tokens
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Scene


class WinLogger:
    """Takes a win with the call itself, or with its token. `values` are the scene's `win` columns."""

    def __init__(self, state: OpenState, log: StageLog, tokens: Tokens, counters: RequestCounters) -> None:
        self._forgotten, self._process = state.forgotten, state.folder.process
        self._log, self._tokens, self._counters = log, tokens, counters

    def won(self, call: SceneCall, places: Ints, values: Mapping[str, Column]) -> None:
        if (kept := self._not_forgotten(call.time_ms, call.scene, call.columns, places, values)) is not None:
            places, values = places[kept], {name: column.take(kept) for name, column in values.items()}
        self._log.wins(call, places, values)

    def won_by_token(self, token: ParsedToken, places: Ints, values: Mapping[str, Column]) -> None:
        winners = self._tokens.winners(token, places)
        kept = self._not_forgotten(token.time_ms, token.scene, winners.columns, winners.rows, values)
        if kept is not None:
            winners = self._tokens.winners(token, places[kept])
            values = {name: column.take(kept) for name, column in values.items()}
        if len(winners.places):
            self._log.wins_by_token(token, winners, values, is_own=token.process == self._process)
            self._counters.won(has_values=winners.digests is not None)

    def _not_forgotten(
        self,
        time_ms: int,
        scene: Scene,
        columns: Mapping[str, Column],
        rows: Ints,
        values: Mapping[str, Column],
    ) -> Ints | None:
        """The places among `rows` of the winners to keep, or None if no key was forgotten since `time_ms`."""
        if time_ms > (forgotten := self._forgotten.keys()).latest_ms:
            return None
        given = {name: columns[name] for name in scene.columns if name in columns}
        won = {name: column if len(column) == 1 else column.take(rows) for name, column in given.items()}
        return np.flatnonzero(~forgotten.rows({**won, **values}.items(), len(rows), time_ms=time_ms))
