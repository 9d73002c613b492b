"""History and a state folder as one part of a job sees them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from skewless.feature_defs.plan import Plan
from skewless.offline.lookup.history import History
from skewless.offline.lookup.point_in_time import Question, RemoteRows, Stored
from skewless.offline.lookup.questions import Asker
from skewless.offline.lookup.stage_logs import batches_in
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.aggregation.groups import GroupValues
from skewless.pipelines.formats.stage_logs import StageBatch
from skewless.pipelines.specs import Source, SourceRows


class _Arrived(NamedTuple):
    asker: Asker
    served: str

    def answer(self, questions: Sequence[Question]) -> list[GroupValues]:
        return self.asker.answer(questions, self.served)


class PartHistory(History):
    """`own` has the rows that were sent to this part, by source."""

    is_whole = False

    def __init__(self, plan: Plan, asker: Asker, own: Mapping[str, SourceRows] | None = None) -> None:
        super().__init__(plan)
        self._asker, self._own = asker, own or {}

    @property
    def stored(self) -> Stored:
        return self._asker

    def arrived_elsewhere(self, served: Plan) -> RemoteRows:
        return _Arrived(self._asker, served.fingerprint)

    def read(self, leaf: Source) -> SourceRows:
        return self.rows(leaf)

    def rows(self, source: Source) -> SourceRows:
        return self._own.get(source.name) or SourceRows.empty(source)


class PartReader(StateReader):
    """Its logs are the records that were sent to this part."""

    def __init__(self, whole: StateReader, plans: Mapping[str, Plan], asker: Asker) -> None:
        vars(self).update(vars(whole))
        self._plans, self._asker = plans, asker

    def plan(self, fingerprint: str) -> Plan:
        return self._plans[fingerprint]

    def stored(self, through: int) -> Stored:
        return self._asker

    def archived(self, source: Source, through: int | None = None) -> SourceRows:
        return SourceRows.empty(source)

    def _batches(self, scene_name: str) -> Iterable[StageBatch]:
        return batches_in(self._asker.desk.part)
