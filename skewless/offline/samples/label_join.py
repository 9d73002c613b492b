"""Labels that do not match on `request_id`: their impressions and events meet in a shuffle of their own.

A hot value of the match is cut at times when one of its windows opens. An event credits the window that
opened last, so it finds that one in its own slice, and nothing is carried across.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skewless.offline.engines import (
    Ask,
    Desk,
    Emitted,
    Engine,
    HotKeys,
    Part,
    Round,
    Sample,
    Shuffle,
    carried,
    ints_of,
    key_parts,
    rows_table,
    sample_rows,
    scatter,
    slice_limit,
    table_rows,
    work_bytes,
)
from skewless.offline.lookup import Held
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.labelling import Labelling, unmatched_warning
from skewless.pipelines.columns import Column, sort_order
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, LabelValues, event_label, match_columns, with_text_request_id
from skewless.pipelines.specs import Label, Scene, SourceRows

_EVENTS = "events"


class LabelAsked(NamedTuple):
    """The sample is of the matched columns and of the times when windows open."""

    name: str
    rows: int
    sample: Sample


class Matched(NamedTuple):
    """How a label's events fared in one part. `warning` says why, if none matched."""

    name: str
    events: int
    matched: int
    impressions: int
    warning: str


def meets_at_home(scene: Scene, label: Label) -> bool:
    return REQUEST_ID in match_columns(scene, label)


class PartLabelling(Labelling):
    """Of impressions tied in time an event credits the last in order of identity, so identities go along."""

    def __init__(
        self,
        desk: Desk,
        scene: Scene,
        labels: Mapping[str, Label],
        log: ImpressionLog,
        shown: Ints,
        *others: Any,
    ) -> None:
        self._desk, self._log, self._shown = desk, log, shown
        super().__init__(scene, labels, log, shown, *others)

    def _event_outcome(self, name: str, start: Column) -> LabelValues:
        label, rows = self._labels[name], self._log.rows
        if meets_at_home(self._scene, label):
            return super()._event_outcome(name, start)
        ties = [
            self._log.request_id,
            *(rows.columns[key] for key in self._scene.key),
            Column.ints(rows.time_ms),
        ]
        keys, opened = self._keys(label), np.flatnonzero(start.valid)
        columns = {
            "start": start,
            **{f"match.{key}": column for key, column in keys.items()},
            **{f"tie.{place}": column.take(self._shown) for place, column in enumerate(ties)},
        }
        open_keys = {key: column.take(opened) for key, column in keys.items()}
        sample = sample_rows(open_keys, start.values[opened], self._desk.part.number)
        (answer,) = self._desk.ask([Ask(_topic(name), LabelAsked(name, len(start), sample), columns)])
        if answer is None:
            return LabelValues(Column.nulls(label.type, 0), start, start)
        return LabelValues(answer["values"], start, answer["first"])


def serve_labels(engine: Engine, scene: Scene, held: Mapping[str, list[Held]], round: Round) -> list[Shuffle]:
    """`held` has the rows of each label's source, by the source's name."""
    notes, answers = round.asks.notes(LabelAsked), []
    for name in dict.fromkeys(note.name for note in notes):
        source = scene.labels[name].source
        assert source is not None
        asked = [note for note in notes if note.name == name]
        rows = sum(leaf.rows for leaf in held[source.name]) + sum(note.rows for note in asked)
        parts = engine.parts_for(rows * work_bytes([*source.types.values(), *scene.columns.values()]))
        join = _Join(scene, name, parts, _hot_keys([note.sample for note in asked], parts), round.replier())
        sent = [leaf.routed(engine, join.send_events, parts) for leaf in held[source.name]]
        asks = engine.step([round.asks], join.send_asks, parts)
        answers.append(engine.step([*sent, asks], join.answer, round.asks.parts))
    return answers


def _hot_keys(samples: Sequence[Sample], parts: int) -> HotKeys:
    keys = [Column.concat([sample.columns[name] for sample in samples]) for name in samples[0].columns]
    weights = np.concatenate([sample.weights for sample in samples])
    time_ms = np.concatenate([sample.time_ms for sample in samples])
    return HotKeys.among(keys, time_ms, weights, slice_limit(weights.sum(), parts))


@dataclass(frozen=True)
class _Join:
    scene: Scene
    name: str
    parts: int
    hot: HotKeys
    reply: Callable[[str, Ints, Mapping[str, Column]], Emitted]

    def send_events(self, rows: SourceRows) -> Emitted:
        label = self.scene.labels[self.name]
        assert label.source is not None
        keys = [rows.columns[key] for key in match_columns(self.scene, label)]
        parts = self._parts_of(keys, Column.ints(rows.time_ms + label.early_ms))
        return scatter(rows_table(rows, label.source.columns), parts, _EVENTS)

    def send_asks(self, part: Part) -> Emitted:
        if (asks := part.table(_topic(self.name))) is not None:
            columns = carried(asks)
            keys = list(_named(columns, "match.").values())
            yield from scatter(asks, self._parts_of(keys, columns["start"]), _topic(self.name))

    def answer(self, part: Part) -> Emitted:
        label, asks, table = self.scene.labels[self.name], part.table(_topic(self.name)), part.table(_EVENTS)
        assert label.source is not None
        events = with_text_request_id(SourceRows.empty(label.source) if table is None else table_rows(table))
        if asks is None:
            none = np.empty(0, np.int64)
            keys = {key: events.columns[key].take(none) for key in match_columns(self.scene, label)}
            yield Matched(self.name, event_label(label, keys, Column.ints(none), events).events, 0, 0, "")
            return
        columns, tickets = carried(asks), ints_of(asks, "ticket")
        order = sort_order([*_named(columns, "tie.").values(), Column.ints(tickets)])
        keys = {key: column.take(order) for key, column in _named(columns, "match.").items()}
        outcome = event_label(label, keys, columns["start"].take(order), events)
        warning = "" if outcome.matched else unmatched_warning(self.name, label, keys, events, outcome)
        yield Matched(self.name, outcome.events, outcome.matched, len(order), warning)
        yield from self.reply(
            _topic(self.name), tickets[order], {"values": outcome.values, "first": outcome.first}
        )

    def _parts_of(self, keys: Sequence[Column], times: Column) -> Ints:
        """A window that never opens meets nothing, so it may go anywhere."""
        slices = self.hot.slices(keys, times.values)
        parts = np.where(slices < 0, key_parts(keys, self.parts), slices)
        return np.where(times.valid, parts, np.arange(len(parts))) % self.parts


def _topic(name: str) -> str:
    return f"label/{name}"


def _named(columns: Mapping[str, Column], prefix: str) -> dict[str, Column]:
    return {name.removeprefix(prefix): column for name, column in columns.items() if name.startswith(prefix)}
