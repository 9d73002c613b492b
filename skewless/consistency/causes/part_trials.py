"""The tasks that answer `part_records`. Files and archive meet to make a ledger, which then goes by key.

A ledger pairs only rows that share an id or a time, or in a table with no time a key. So it can be made in
parts, and has the same entries as when it is made whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.consistency.causes.part_records import TrialAsked, outcome_name, trial_tag
from skewless.consistency.causes.records import unreadable_warning
from skewless.consistency.causes.row_differences import SUSPECTS, RowDifferences
from skewless.consistency.causes.stored import chosen_by, pins_under
from skewless.errors import InputError
from skewless.feature_defs.parsing.schema import Cause
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import (
    Emitted,
    Part,
    Round,
    Shuffle,
    Span,
    carried,
    hashed_parts,
    in_chunks,
    ints_of,
    is_whole,
    key_parts,
    raise_if_overflowed,
    rows_table,
    scatter,
    table_rows,
    work_bytes,
)
from skewless.offline.lookup import HITS, Held, Reply, Sources, StateReader, Topic, hold_archived
from skewless.pipelines.aggregation.groups import read_as_of
from skewless.pipelines.columns import INT64_MAX, Column, key_columns, stable_order
from skewless.pipelines.specs import Source, SourceRows

_ENTRIES = "entries"
_MARKS = ("status", "is_online", "is_shared", "member")


class _Suspected(NamedTuple):
    causes: list[Cause]


@dataclass(frozen=True)
class Trials:
    """`plans` are those that served, by fingerprint."""

    sources: Sources
    reader: StateReader
    plans: Mapping[str, Plan]

    def serve(self, round: Round) -> list[Shuffle]:
        notes = round.asks.notes(TrialAsked)
        by_topic = {note.topic.name: note for note in notes}
        rows = {name: sum(note.rows for note in notes if note.topic.name == name) for name in by_topic}
        return [self._answers(round, note._replace(rows=rows[name])) for name, note in by_topic.items()]

    def _answers(self, round: Round, asked: TrialAsked) -> Shuffle:
        engine, source = self.sources.engine, asked.topic.group.source
        held: dict[tuple[str, str], Held] = {}
        for leaf in source.leaves:
            online = hold_archived(engine, self.reader, leaf, Span(), INT64_MAX, ())
            held |= {
                (leaf.name, "offline"): self._files(asked.plan, leaf) or online,
                (leaf.name, "online"): online,
            }
        rows = asked.rows + sum(side.rows for side in held.values())
        parts = engine.parts_for(2 * rows * work_bytes(source.types.values()))
        trial = _Trial(asked.topic, parts, engine.sizing.limit_bytes)
        sides = [
            side.routed(engine, partial(trial.send_rows, side.leaf, name), trial.parts)
            for (_, name), side in held.items()
        ]
        entries = engine.step(sides, trial.send_entries, trial.parts)
        suspected = {cause for note in entries.notes(_Suspected) for cause in note.causes}
        answer = partial(trial.answer, [cause for cause in SUSPECTS if cause in suspected], round.replier())
        asks = engine.step([round.asks], trial.send_asks, parts)
        answers = engine.step([entries, asks], answer, round.asks.parts)
        raise_if_overflowed(answers, parts)
        return answers

    def _files(self, served: str, leaf: Source) -> Held | None:
        if self.sources.plan.sources.get(leaf.name) == leaf:
            return self.sources.hold(leaf, Span())
        try:
            return self.sources.under(self.plans[served]).hold(leaf, Span())
        except InputError as error:
            self.sources.warnings.append(unreadable_warning(leaf, error))
            return None


@dataclass(frozen=True)
class _Trial:
    topic: Topic
    parts: int
    limit_bytes: int

    def send_rows(self, leaf: Source, side: str, rows: SourceRows) -> Emitted:
        parts = hashed_parts(
            self._keys(rows) if leaf.is_timeless else [Column.ints(rows.time_ms)], self.parts
        )
        if leaf.kind == "events" and leaf.id:
            ids = [rows.columns[name] for name in leaf.id]
            parts = np.where(is_whole(ids), hashed_parts(ids, self.parts), parts)
        return scatter(rows_table(rows), parts, f"{side}/{leaf.name}")

    def send_entries(self, part: Part) -> Emitted:
        group = self.topic.group
        sides = [(_side(part, "offline", leaf), _side(part, "online", leaf)) for leaf in group.source.leaves]
        ledger = RowDifferences.of(group.source, group.key, sides)
        marks = {name: Column.ints(getattr(ledger, name).astype(np.int64)) for name in _MARKS}
        yield _Suspected(ledger.suspects())
        yield from scatter(
            rows_table(ledger.rows, None, **marks), key_parts(self._keys(ledger.rows), self.parts), _ENTRIES
        )

    def send_asks(self, part: Part) -> Emitted:
        if (asks := part.table(trial_tag(self.topic))) is not None:
            keys = self.topic.question(carried(asks)).keys
            yield from scatter(asks, key_parts(keys, self.parts), trial_tag(self.topic))

    def answer(self, suspects: Sequence[Cause], reply: Reply, part: Part) -> Emitted:
        if (asks := part.table(trial_tag(self.topic))) is None:
            return
        ledger = self._ledger(part)

        def outcomes_of(chunk: pa.Table) -> dict[str, Column]:
            group, names, keys, time_ms, pins = self.topic.question(carried(chunk))
            assert pins is not None
            outcomes: dict[str, Column] = {}
            for causes in (chosen_by(bits, suspects) for bits in range(1 << len(suspects))):
                found = read_as_of(
                    group, names, ledger.under(causes), keys, time_ms, pins_under(causes, pins)
                )
                columns = {**found.features, HITS: Column.bools(found.hits)}
                outcomes |= {outcome_name(causes, name): column for name, column in columns.items()}
            return outcomes

        def send(chunk: pa.Table, outcomes: Mapping[str, Column]) -> Emitted:
            return reply(trial_tag(self.topic), ints_of(chunk, "ticket"), outcomes)

        yield from in_chunks(asks, outcomes_of, send, self.limit_bytes)

    def _keys(self, rows: SourceRows) -> Sequence[Column]:
        return key_columns(self.topic.group.key, rows.columns, len(rows))

    def _ledger(self, part: Part) -> RowDifferences:
        source = self.topic.group.source
        if (table := part.table(_ENTRIES)) is None:
            return RowDifferences.of(
                source, self.topic.group.key, [(SourceRows.empty(leaf),) * 2 for leaf in source.leaves]
            )
        status, is_online, is_shared, member = (ints_of(table, name) for name in _MARKS)
        return RowDifferences(
            source, table_rows(table), ints_of(table, "commit"), status, is_online > 0, is_shared > 0, member
        )


def _side(part: Part, side: str, leaf: Source) -> SourceRows:
    """The archive's rows are in the order of their commits, as equal rows pair in order."""
    if (table := part.table(f"{side}/{leaf.name}")) is None:
        return SourceRows.empty(leaf)
    rows = table_rows(table)
    return rows if rows.commit is None else rows.take(stable_order(rows.commit))
