"""Stored features, as one part of a job asks for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import Ask, Desk, Sample, decode, sample_rows, table_rows
from skewless.offline.lookup.point_in_time import Computed, Question, cap_warnings, miss_cause, miss_warning
from skewless.pipelines.aggregation.groups import GroupValues, read_as_of
from skewless.pipelines.columns import Column
from skewless.pipelines.specs import Group, SourceRows, fingerprint

HITS = ""
"""The column of an answer that holds its hits. No feature has this name."""


@dataclass(frozen=True)
class Topic:
    """`group` has only the features asked for. A pinned question is answered from the archive.

    With `served`, the fingerprint of a plan that lacked these features, it is answered as by `ArrivedRows`.
    """

    group: Group
    is_pinned: bool
    served: str | None

    @staticmethod
    def of(question: Question, served: str | None = None) -> Topic:
        features = {name: question.group.features[name] for name in question.names}
        return Topic(replace(question.group, features=features), question.pins is not None, served)

    @cached_property
    def name(self) -> str:
        return fingerprint(self.group, self.is_pinned, self.served)

    def question(self, columns: Mapping[str, Column]) -> Question:
        """The inverse of `ask_columns`."""
        keys = [column for name, column in columns.items() if name.isdigit()]
        pins = columns["pin"].values if self.is_pinned else None
        return Question(self.group, tuple(self.group.features), keys, columns["time"].values, pins)


def ask_columns(question: Question) -> dict[str, Column]:
    keys = {str(place): key for place, key in enumerate(question.keys)}
    pinned = {} if question.pins is None else {"pin": Column.ints(question.pins)}
    return {**keys, "time": Column.ints(question.time_ms), **pinned}


class Asked(NamedTuple):
    """One part's questions on a topic. The sample's columns are the keys, named by their places."""

    topic: Topic
    sample: Sample
    last_pin: int


class TableWanted(NamedTuple):
    group: Group


class Served(NamedTuple):
    """How some questions about a group fared. `cause` is given if none hit, though `rows` were there."""

    group: str
    is_pinned: bool
    asked: int
    hits: int
    capped: Mapping[str, int]
    rows: int
    cause: str

    @staticmethod
    def of(question: Question, rows: SourceRows, reading: GroupValues) -> Served:
        hits = int(np.count_nonzero(reading.hits))
        cause = "" if hits else miss_cause(question, rows)
        return Served(
            question.group.name,
            question.pins is not None,
            len(reading.hits),
            hits,
            reading.capped,
            len(rows),
            cause,
        )


@dataclass
class Tables:
    """The small tables, which every part reads for itself once the driver has shared them."""

    small: frozenset[str]
    shared: dict[str, Callable[[], bytes]] = field(default_factory=dict)


class Asker:
    """The `RemoteRows` of one part. `served` has notes on what it answered from the small tables."""

    def __init__(self, desk: Desk, tables: Tables) -> None:
        self.desk, self._tables = desk, tables
        self.served: list[Served] = []

    def answer(self, questions: Sequence[Question], served: str | None = None) -> list[GroupValues]:
        answers = self.desk.ask([self._ask(question, served) for question in questions])
        return [self._reading(question, answer) for question, answer in zip(questions, answers, strict=True)]

    def _is_small(self, question: Question) -> bool:
        return question.pins is None and question.group.source.name in self._tables.small

    def _ask(self, question: Question, served: str | None) -> Ask:
        topic = Topic.of(question, served)
        if self._is_small(question):
            return Ask(topic.name, TableWanted(question.group))
        named = {str(place): key for place, key in enumerate(question.keys)}
        last_pin = 0 if question.pins is None else int(question.pins.max(initial=0))
        asked = Asked(topic, sample_rows(named, question.time_ms, self.desk.part.number), last_pin)
        return Ask(topic.name, asked, ask_columns(question))

    def _reading(self, question: Question, answer: dict[str, Column] | None) -> GroupValues:
        if answer is not None:
            hits = answer.pop(HITS).is_true
            return GroupValues(answer, hits)
        source = question.group.source
        is_shared = self._is_small(question)
        rows = (
            table_rows(decode(self._tables.shared[source.name]())) if is_shared else SourceRows.empty(source)
        )
        reading = read_as_of(question.group, question.names, rows, *question[2:])
        self.served.append(Served.of(question, rows, reading))
        return reading


def tallied(notes: Iterable[Served]) -> Computed:
    """Hit rates, caps and warnings, as one process would have given them."""
    by_group: dict[str, list[Served]] = {}
    capped: Counter[str] = Counter()
    for served in notes:
        capped.update(served.capped)
        if served.asked:
            by_group.setdefault(served.group, []).append(served)
    computed = Computed(capped=dict(capped), warnings=cap_warnings(capped))
    for group, parts in by_group.items():
        computed.hit_rates[group] = sum(part.hits for part in parts) / sum(part.asked for part in parts)
        if not computed.hit_rates[group]:
            fullest = max(parts, key=lambda part: min(part.asked, part.rows))
            cause = fullest.cause if fullest.rows else "its source has no rows for these keys at these times"
            computed.warnings.append(miss_warning(group, cause))
    return computed
