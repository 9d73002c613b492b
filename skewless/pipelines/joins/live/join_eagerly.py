"""The second step of an eager join, which tells of a sample before the watermark has settled it."""

from collections.abc import Mapping

from skewless.pipelines.columns import Column, match_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.live.channels import ANNOUNCED, EARLIER, FRESH, RETRACTED, SHOWN, Channels
from skewless.pipelines.joins.live.dataflow import EXPIRES, KEY, TIME, Advance, Flow, RecordRows
from skewless.pipelines.joins.live.join_impressions import SAMPLED, JoinImpressions


class Announcing(JoinImpressions):
    """A `FRESH` impression is `ANNOUNCED` as soon as it has a win.

    An earlier repeat or a later request may still come, so it is joined again at the watermark. The sample
    that results goes with what was said `EARLIER` of its identity. If none ever does, that is `RETRACTED`.
    """

    def __init__(self, channels: Channels) -> None:
        super().__init__(channels, {name: channels.layouts[name] for name in (FRESH, ANNOUNCED)})
        self.inputs = [*self.inputs, FRESH]

    def _meet(
        self,
        flow: Flow,
        tables: dict[str, RecordRows],
        owners: Ints,
        new: Mapping[str, RecordRows],
        advance: Advance,
    ) -> None:
        won = self._winners(tables, owners)
        if len(new[SHOWN]):
            joined = self._join(flow, tables, won, new[SHOWN])
            places = self._places(tables[ANNOUNCED], joined)
            earlier = tables[ANNOUNCED].take(places[places >= 0])
            self._send(flow, EARLIER, earlier.plus({KEY: joined.where(places >= 0)[KEY]}))
            tables[ANNOUNCED] = tables[ANNOUNCED].where(self._places(joined, tables[ANNOUNCED]) < 0)
        self._send(flow, RETRACTED, tables[ANNOUNCED].where(tables[ANNOUNCED].ints(EXPIRES) <= advance.to_ms))

        settles_ms = Column.ints(new[FRESH].ints(TIME) + self._channels.lag_ms[None] + 1)
        fresh = self._index.layouts[FRESH].concat(tables[FRESH], new[FRESH].plus({EXPIRES: settles_ms}))
        tables[FRESH] = fresh.where(fresh.ints(EXPIRES) > advance.to_ms)
        if len(tables[FRESH]) and len(won):
            self._announce(flow, tables, won)

    def _announce(self, flow: Flow, tables: dict[str, RecordRows], won: RecordRows) -> None:
        layouts, fresh = self._index.layouts, tables[FRESH]
        firsts, wins, _ = self._met(fresh, won, layouts[SAMPLED].concat(tables[SAMPLED], tables[ANNOUNCED]))
        joined = self._joined(fresh.take(firsts), won.take(wins))
        self._send(flow, ANNOUNCED, joined)
        by_request = joined.plus({KEY: fresh[KEY].take(firsts)})
        tables[ANNOUNCED] = layouts[ANNOUNCED].concat(tables[ANNOUNCED], by_request)
        tables[FRESH] = fresh.where(self._places(joined, fresh) < 0)

    def _places(self, among: RecordRows, rows: RecordRows) -> Ints:
        """For each row, the one `among` those that has its identity, or -1. No two of those have the same."""
        identity = self._channels.identity
        return match_codes(among.each(identity), rows.each(identity))[1]

    def _send(self, flow: Flow, channel: str, rows: RecordRows) -> None:
        flow.send(channel, self._channels.layouts[channel].concat(rows))
