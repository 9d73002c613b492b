"""Finds the gaps in a stream's label sources, by the same rules as a batch job.

A silent source holds the watermark. If it then goes on without the events that it missed, the watermark
moves, and the samples whose windows meet the gap must not close as negatives.
"""

import json
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from skewless.pipelines.columns import TIMESTAMP, Column
from skewless.pipelines.jit import Bools
from skewless.pipelines.joins.completeness import (
    CONTEXT_MS,
    SHORTEST_GAP_MS,
    Activity,
    Gap,
    LabelReach,
    Shortfall,
    concerned_by,
    label_shortfalls,
    reaches_of,
)
from skewless.pipelines.joins.live.channels import ACTIVITY, ACTIVITY_LAYOUT, SIDE_OUTPUT, Channels
from skewless.pipelines.joins.live.dataflow import TIME, Flow, PendingState, RecordRows
from skewless.pipelines.specs import DAY_MS

GAP_COUNTS = "label_gap."
"""The prefix of the count of samples that a source's gaps have kept out."""

_INDEX = b"activity days"


class LabelGaps:
    """Stores the activity of the join's sources, and looks for gaps in the `awaited` ones.

    The state has one entry for each source and day, and an index of how many minutes each entry has. Gaps are
    sought again only when the index changes.
    """

    def __init__(self, channels: Channels, awaited: Collection[str]) -> None:
        self._channels = channels
        self._reaches = {
            name: reach for name, reach in reaches_of(channels.labels).items() if name in awaited
        }
        self.inputs = [ACTIVITY + name for name in channels.leaves]
        self._judged_index = b""
        self._gaps: list[Shortfall] = []

    def record(self, state: PendingState, flow: Flow, watermark_ms: int) -> None:
        """Stores the activity in `flow`, and drops the days that are too old to matter to an open sample."""
        first_day = (watermark_ms - self._channels.closing_ms - CONTEXT_MS) // DAY_MS
        index = json.loads(state.get(_INDEX) or "{}")
        for name in self._channels.leaves:
            sent, sizes = flow.receive(ACTIVITY + name, ACTIVITY_LAYOUT), index.setdefault(name, {})
            new = Activity(sent.ints("first_ms"), sent.ints("last_ms"), sent.ints("rows"))
            for day in np.unique(new.first_ms // DAY_MS).tolist():
                total = Activity.total([_stored(state, name, day), new.where(new.first_ms // DAY_MS == day)])
                state.put(
                    _key(name, day), np.array([total.first_ms, total.last_ms, total.rows], "<i8").tobytes()
                )
                sizes[str(day)] = len(total)
            for day in [day for day in sizes if int(day) < first_day]:
                state.put(_key(name, int(day)), b"")
                del sizes[day]
        state.put(_INDEX, json.dumps(index).encode() if any(index.values()) else b"")

    def set_aside(self, state: PendingState, flow: Flow, samples: RecordRows) -> Bools:
        """Counts and sets aside the `samples` whose windows meet a gap, and returns which those are."""
        if not len(samples) or not (gaps := self._found(state)):
            return np.zeros(len(samples), np.bool_)
        places = concerned_by(gaps, samples.ints(TIME))
        for place in np.unique(places[places >= 0]).tolist():
            gap, held = gaps[place], samples.where(places == place)
            flow.count("left_out.label_gap", len(held))
            flow.count(GAP_COUNTS + gap.source, len(held))
            ends = {".gap_after": gap.after_ms, ".gap_before": gap.before_ms}
            columns = {name: held[name] for name in (*self._channels.identity, TIME)}
            columns |= {
                name: Column.ints(np.full(len(held), ms), type=TIMESTAMP) for name, ms in ends.items()
            }
            flow.send(f"{SIDE_OUTPUT}label_gap/{gap.source}", RecordRows(columns))
        return places >= 0

    def _found(self, state: PendingState) -> list[Shortfall]:
        if self._reaches and (index := state.get(_INDEX)) != self._judged_index:
            days = json.loads(index or "{}")
            activity = {
                name: Activity.total(_stored(state, name, int(day)) for day in days.get(name, ()))
                for name in self._channels.leaves
            }
            shown = Activity.total(activity[leaf.name] for leaf in self._channels.impressions.source.leaves)
            self._judged_index = index
            self._gaps = [
                gap
                for name, reach in self._reaches.items()
                for gap in _gaps_of(name, activity[name], shown, reach)
            ]
        return self._gaps


def _gaps_of(source: str, events: Activity, impressions: Activity, reach: LabelReach) -> list[Shortfall]:
    """Returns a source's gaps. A trickle moves the watermark, so one that is still going on counts too."""
    gaps, end = label_shortfalls(source, events, impressions, reach)
    if end.is_trickle and end.after_ms is not None and events.last_ms[-1] - end.after_ms >= SHORTEST_GAP_MS:
        so_far = Shortfall.of_gap(source, Gap(end.after_ms, int(events.last_ms[-1])), reach)
        gaps.append(replace(so_far, is_trickle=True))
    return gaps


def _key(source: str, day: int) -> bytes:
    return f"activity {source} {day}".encode()


def _stored(state: PendingState, source: str, day: int) -> Activity:
    first_ms, last_ms, rows = np.frombuffer(state.get(_key(source, day)), "<i8").reshape(3, -1)
    return Activity(first_ms, last_ms, rows)
