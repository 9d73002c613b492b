"""Trials as one part of a check runs them: it asks for the outcome of every set of causes at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skewless.consistency.causes.records import Records
from skewless.consistency.causes.row_differences import SUSPECTS
from skewless.consistency.causes.stored import GroupTrial, read_group
from skewless.feature_defs.parsing.schema import Cause
from skewless.feature_defs.plan import Plan
from skewless.offline.engines import Ask, Desk
from skewless.offline.lookup import HITS, Asker, History, Question, StateReader, Stored, Topic, ask_columns
from skewless.pipelines.aggregation.groups import GroupValues, read_as_of
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import GroupRead, SourceRows


class TrialAsked(NamedTuple):
    """`plan` is the fingerprint of the plan that served."""

    topic: Topic
    plan: str
    rows: int


def trial_tag(topic: Topic) -> str:
    return f"trial/{topic.name}"


def outcome_name(causes: Sequence[Cause], feature: str) -> str:
    """Of a column in an answer. It has those of each set of the causes that the source shows any sign of."""
    return f"{'+'.join(causes)}/{feature}"


class PartRecords(Records):
    def __init__(
        self, asker: Asker, present: Plan, served: Plan, history: History, reader: StateReader
    ) -> None:
        super().__init__(present, served, history, reader)
        self._asker = asker

    @property
    def stored(self) -> Stored:
        return self._asker

    def trial(self, read: GroupRead, keys: Mapping[str, Column], time_ms: Ints, pins: Ints) -> GroupTrial:
        outcomes = _Outcomes(self._asker.desk, self._served.fingerprint)
        return GroupTrial(
            SUSPECTS, lambda causes: read_group(read, keys, time_ms, _Under(outcomes, causes), pins)
        )


class _Outcomes:
    """Those of one question, which is asked once."""

    def __init__(self, desk: Desk, plan: str) -> None:
        self._desk, self._plan = desk, plan
        self._answer: dict[str, Column] | None = None

    def reading(self, question: Question, causes: Sequence[Cause]) -> GroupValues:
        if not len(question.time_ms):
            return read_as_of(
                question.group, question.names, SourceRows.empty(question.group.source), *question[2:]
            )
        if self._answer is None:
            topic = Topic.of(question)
            asked = TrialAsked(topic, self._plan, len(question.time_ms))
            (self._answer,) = self._desk.ask([Ask(trial_tag(topic), asked, ask_columns(question))])
        assert self._answer is not None
        shown = [cause for cause in causes if outcome_name([cause], HITS) in self._answer]
        features = {name: self._answer[outcome_name(shown, name)] for name in question.names}
        return GroupValues(features, self._answer[outcome_name(shown, HITS)].is_true)


class _Under(NamedTuple):
    outcomes: _Outcomes
    causes: Sequence[Cause]

    def answer(self, questions: Sequence[Question]) -> list[GroupValues]:
        return [self.outcomes.reading(question, self.causes) for question in questions]
