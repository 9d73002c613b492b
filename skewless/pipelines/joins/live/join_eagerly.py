"""The second step of an eager join: joins an impression at once, and again at the watermark."""

from collections.abc import Mapping

from skewless.pipelines.columns import Column, match_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.live.channels import (
    PROVISIONAL,
    RETRACTED,
    SENT_BEFORE,
    SHOWN,
    UNSETTLED,
    Channels,
)
from skewless.pipelines.joins.live.dataflow import EXPIRES, KEY, TIME, Flow, RecordRows, WatermarkAdvance
from skewless.pipelines.joins.live.join_impressions import SAMPLED, JoinImpressions


class JoinEagerly(JoinImpressions):
    """Sends an `UNSETTLED` impression as a `PROVISIONAL` sample as soon as it has a win.

    An earlier repeat or a later request may still come, so the impression is joined again at the watermark.
    The final sample is sent on together with the provisional one, as `SENT_BEFORE`. A provisional sample that
    gets no final one is sent as `RETRACTED`.
    """

    def __init__(self, channels: Channels) -> None:
        super().__init__(channels, {name: channels.layouts[name] for name in (UNSETTLED, PROVISIONAL)})
        self.inputs = [*self.inputs, UNSETTLED]

    def _meet(
        self,
        flow: Flow,
        tables: dict[str, RecordRows],
        owners: Ints,
        new: Mapping[str, RecordRows],
        advance: WatermarkAdvance,
    ) -> None:
        won = self._winners(tables, owners)
        if len(new[SHOWN]):
            joined = self._join(flow, tables, won, new[SHOWN])
            places = self._places(tables[PROVISIONAL], joined)
            earlier = tables[PROVISIONAL].take(places[places >= 0])
            self._send(flow, SENT_BEFORE, earlier.plus({KEY: joined.where(places >= 0)[KEY]}))
            tables[PROVISIONAL] = tables[PROVISIONAL].where(self._places(joined, tables[PROVISIONAL]) < 0)
        self._send(
            flow, RETRACTED, tables[PROVISIONAL].where(tables[PROVISIONAL].ints(EXPIRES) <= advance.to_ms)
        )

        settles_ms = Column.ints(new[UNSETTLED].ints(TIME) + self._channels.lag_ms[None] + 1)
        fresh = self._index.layouts[UNSETTLED].concat(
            tables[UNSETTLED], new[UNSETTLED].plus({EXPIRES: settles_ms})
        )
        tables[UNSETTLED] = fresh.where(fresh.ints(EXPIRES) > advance.to_ms)
        if len(tables[UNSETTLED]) and len(won):
            self._send_provisional(flow, tables, won)

    def _send_provisional(self, flow: Flow, tables: dict[str, RecordRows], won: RecordRows) -> None:
        layouts, fresh = self._index.layouts, tables[UNSETTLED]
        firsts, wins, _ = self._met(fresh, won, layouts[SAMPLED].concat(tables[SAMPLED], tables[PROVISIONAL]))
        joined = self._joined(fresh.take(firsts), won.take(wins))
        self._send(flow, PROVISIONAL, joined)
        by_request = joined.plus({KEY: fresh[KEY].take(firsts)})
        tables[PROVISIONAL] = layouts[PROVISIONAL].concat(tables[PROVISIONAL], by_request)
        tables[UNSETTLED] = fresh.where(self._places(joined, fresh) < 0)

    def _places(self, among: RecordRows, rows: RecordRows) -> Ints:
        """Returns, for each of `rows`, the row of `among` that has the same identity, or -1."""
        identity = self._channels.identity
        return match_codes(among.each(identity), rows.each(identity))[1]

    def _send(self, flow: Flow, channel: str, rows: RecordRows) -> None:
        flow.send(channel, self._channels.layouts[channel].concat(rows))
