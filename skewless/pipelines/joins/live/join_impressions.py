"""The second step of the live join: joins the requests, wins and impressions of each request id."""

from collections.abc import Mapping

import numpy as np

from skewless.pipelines.columns import TIMESTAMP, Column, match_codes, pack, stable_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.impressions_to_wins import (
    ServedWins,
    first_impressions,
    impression_content,
    join_wins,
)
from skewless.pipelines.joins.label_attribution import REQUEST_ID, column_label
from skewless.pipelines.joins.live.channels import (
    ARRIVAL,
    CALL,
    CLOSES,
    DIGEST,
    HAS,
    IMPRESSION,
    INDEX,
    IS_REPEAT,
    IS_STAND_IN,
    JOINED,
    OF_REQUEST,
    OF_WIN,
    PIN,
    PLAN,
    REQUEST_TIME,
    REQUESTS,
    SAMPLE,
    SHOWN,
    SIDE_OUTPUT,
    WIN_VALUES,
    WINS,
    Channels,
)
from skewless.pipelines.joins.live.dataflow import (
    EXPIRES,
    KEY,
    TIME,
    Flow,
    JoinStep,
    KeyedBuffer,
    PendingState,
    RecordLayout,
    RecordRows,
    TimeQueue,
    WatermarkAdvance,
)
from skewless.pipelines.joins.outcomes import ImpressionOutcome, left_out
from skewless.pipelines.joins.wins_to_requests import distinct_wins, requests_of

SAMPLED = "sampled"
"""The table of the identities that have become samples."""

_LEAST_MEMORY_MS = 60_000


class JoinImpressions(JoinStep):
    """Holds each request for twice its impression window, so that `too_late` can be told from `no_win`."""

    name = "showing"

    def __init__(self, channels: Channels, more_tables: Mapping[str, RecordLayout] = {}) -> None:
        self.inputs = [REQUESTS, WINS, SHOWN]
        self._channels, spec = channels, channels.impressions
        self._useful_ms = spec.within_ms + spec.early_ms
        self._held_ms = self._useful_ms + max(spec.within_ms, _LEAST_MEMORY_MS)
        self._waiting = TimeQueue(SHOWN, channels.layouts[SHOWN], TIME)
        layouts = {name: channels.layouts[name] for name in (REQUESTS, WINS)}
        layouts[SAMPLED] = RecordLayout({name: channels.carried[name] for name in channels.identity})
        self._index = KeyedBuffer(self.name, {**layouts, **more_tables})

    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None:
        channels, layouts = self._channels, self._index.layouts
        new = {name: flow.receive(name, channels.layouts[name]) for name in self.inputs}
        new[SHOWN] = self._waiting.advance(state, new[SHOWN], advance.to_ms - channels.lag_ms[None])
        held = self._index.open(state, new.values(), advance.to_ms)
        if not len(held.keys):
            return
        requests = layouts[REQUESTS].concat(
            held.tables[REQUESTS], self._expiring(new[REQUESTS], REQUEST_TIME)
        )
        requests = requests.take(stable_order(requests.ints(IS_STAND_IN)))
        wins = layouts[WINS].concat(held.tables[WINS], self._expiring(new[WINS], TIME))
        owners = requests_of(wins.ints(CALL), requests.ints(CALL))
        expires_ms = np.where(owners >= 0, requests[EXPIRES].take(owners).values, wins.ints(EXPIRES))
        wins = wins.plus({EXPIRES: Column.ints(expires_ms)})

        self._set_aside(
            flow, new[REQUESTS], wins, len(new[WINS]), requests[REQUEST_TIME].take(owners), advance
        )
        tables = {**held.tables, REQUESTS: requests, WINS: wins}
        self._meet(flow, tables, owners, new, advance)
        self._index.save(state, held, tables, advance.to_ms)

    def _meet(
        self,
        flow: Flow,
        tables: dict[str, RecordRows],
        owners: Ints,
        new: Mapping[str, RecordRows],
        advance: WatermarkAdvance,
    ) -> None:
        """Joins the new impressions, and updates the held `tables`. `owners` has the request of each win."""
        if len(new[SHOWN]):
            self._join(flow, tables, self._winners(tables, owners), new[SHOWN])

    def _expiring(self, rows: RecordRows, time_column: str) -> RecordRows:
        return rows.plus({EXPIRES: Column.ints(rows.ints(time_column) + self._held_ms)})

    def _set_aside(
        self,
        flow: Flow,
        requests: RecordRows,
        wins: RecordRows,
        new_count: int,
        request_ms: Column,
        advance: WatermarkAdvance,
    ) -> None:
        """Sets aside records that came too late for any impression, and wins whose request never came."""
        last_useful_ms = advance.from_ms - self._useful_ms
        is_new = np.arange(len(wins)) >= len(wins) - new_count
        unused = {
            ("late", REQUESTS): (requests, requests.ints(REQUEST_TIME) <= last_useful_ms),
            ("late", WINS): (wins, is_new & request_ms.valid & (request_ms.values <= last_useful_ms)),
            ("request_lost", WINS): (wins, ~request_ms.valid & (wins.ints(EXPIRES) <= advance.to_ms)),
        }
        for (reason, kind), (rows, is_unused) in unused.items():
            if is_unused.any():
                flow.count(f"{reason}.{kind}", is_unused.sum())
                flow.send(f"{SIDE_OUTPUT}{reason}/stage-{kind}", rows.where(is_unused))

    def _winners(self, tables: Mapping[str, RecordRows], owners: Ints) -> RecordRows:
        """Returns the distinct wins, each with the columns of its request."""
        requests, wins = tables[REQUESTS], tables[WINS]
        rows = distinct_wins(wins.ints(CALL), wins.ints(INDEX), wins.each([DIGEST, WIN_VALUES]))
        rows = rows[owners[rows] >= 0]
        asked = owners[rows]
        columns = {name: requests[name].take(asked) for name in (*OF_REQUEST, REQUEST_ID, EXPIRES)}
        columns |= {name: wins[name].take(rows) for name in OF_WIN}
        for name in self._channels.served:
            in_win = wins[HAS + name].is_true[rows]
            both = Column.concat([wins[name], requests[name]])
            columns[name] = both.take(np.where(in_win, rows, len(wins) + asked))
            columns[HAS + name] = Column.bools(in_win | requests[HAS + name].is_true[asked])
        return RecordRows(columns)

    def _join(
        self, flow: Flow, tables: dict[str, RecordRows], won: RecordRows, shown: RecordRows
    ) -> RecordRows:
        """Sends and returns the impressions that become samples, and marks their identities in `tables`."""
        firsts, wins, outcomes = self._met(shown, won, tables[SAMPLED])
        for reason, count in left_out(outcomes, 0).items():
            flow.count(f"left_out.{reason}", count)
        flow.send(f"{SIDE_OUTPUT}no_win/impressions", shown.where(outcomes == ImpressionOutcome.NO_WIN))
        shown = shown.take(firsts)
        joined = self._joined(shown, won.take(wins))
        if len(joined):
            self._send_samples(flow, shown, joined)
        marks = shown.plus({EXPIRES: joined[EXPIRES]})
        tables[SAMPLED] = self._index.layouts[SAMPLED].concat(tables[SAMPLED], marks)
        return joined

    def _met(self, shown: RecordRows, won: RecordRows, sampled: RecordRows) -> tuple[Ints, Ints, Ints]:
        """Returns the impressions that make samples, their wins, and the outcome of every impression."""
        channels = self._channels
        identity, time_ms = shown.each(channels.identity), shown.ints(TIME)
        served = ServedWins(won.each(channels.identity), won.ints(REQUEST_TIME), won[PIN], won[PLAN])
        wins, outcomes = join_wins(channels.impressions, identity, time_ms, served)
        is_first = match_codes(sampled.each(channels.identity), identity)[1] < 0
        rivals = np.flatnonzero((outcomes == ImpressionOutcome.SAMPLE) & is_first & ~shown[IS_REPEAT].is_true)
        own = {name: shown[name] for name in channels.impression.types}
        content = impression_content(channels.impressions.source, own, shown.ints(ARRIVAL))
        firsts = first_impressions(identity, time_ms, content, rivals)
        outcomes = np.where(outcomes == ImpressionOutcome.SAMPLE, ImpressionOutcome.DUPLICATE, outcomes)
        outcomes[firsts] = ImpressionOutcome.SAMPLE
        return firsts, wins[firsts], outcomes

    def _joined(self, shown: RecordRows, won: RecordRows) -> RecordRows:
        channels, every = self._channels, np.arange(len(shown))
        sample = pack([*shown.each(channels.identity), shown[TIME]])
        columns = {name: shown[name] for name in channels.carried if name not in channels.served}
        for name, type in channels.served.items():
            # For a column that the plan of the time lacked, the impression's own is the next best.
            has_own = channels.impression.types.get(name) == type
            both = Column.concat([won[name], shown[name] if has_own else Column.nulls(type, len(shown))])
            columns[name] = both.take(np.where(won[HAS + name].is_true, every, len(shown) + every))
        columns |= {SAMPLE: sample, CLOSES: Column.ints(shown.ints(TIME) + channels.closing_ms)}
        impression = channels.impression.pack(shown.columns, every)
        return won.plus({**columns, KEY: sample, TIME: shown[TIME], IMPRESSION: impression})

    def _send_samples(self, flow: Flow, shown: RecordRows, joined: RecordRows) -> None:
        channels = self._channels
        flow.send(JOINED, channels.layouts[JOINED].concat(joined))
        samples = RecordRows({name: joined[name] for name in (*channels.carried, SAMPLE, CLOSES)})
        channels.send_starts(flow, None, samples, shown[TIME])
        for name, label in channels.labels.items():
            if label.source is None:
                happened = column_label(label, shown.columns, shown[TIME].retyped(TIMESTAMP)).first.valid
                start_ms = Column.ints(shown.ints(TIME)[happened])
                channels.send_starts(flow, name, samples.where(happened), start_ms)
