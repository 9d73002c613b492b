"""What causes are proved from: the sources' files and the archive, as one served plan reads them."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from skewless.consistency.causes.row_differences import RowDifferences
from skewless.consistency.causes.stored import GroupTrial, pins_under, read_group
from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.offline.lookup import History, StateReader, Stored
from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import Group, GroupRead, Source, SourceRows


def unreadable_warning(leaf: Source, error: InputError) -> str:
    return (
        f"source {leaf.name!r} cannot be read as it was defined when serving, so the archive stands "
        f"in for its files, and their differences count as definition_changed: {error}"
    )


class Records:
    """Reads only what is asked for, and that once."""

    def __init__(self, present: Plan, served: Plan, history: History, reader: StateReader) -> None:
        self._present, self._served, self._history, self._reader = present, served, history, reader
        self._archived: dict[str, SourceRows] = {}
        self._ledgers: dict[tuple[str, tuple[str, ...]], RowDifferences] = {}
        self.warnings: list[str] = []

    @property
    def stored(self) -> Stored:
        """Stored features as the archive has them."""
        return self.archived

    def archived(self, source: Source) -> SourceRows:
        if source.name not in self._archived:
            self._archived[source.name] = self._reader.archived(source, len(self.commit_ms) - 1)
        return self._archived[source.name]

    def ledger(self, group: Group) -> RowDifferences:
        source = group.source
        if (source.name, group.key) not in self._ledgers:
            sides = [(self._offline(leaf), self.archived(leaf)) for leaf in source.leaves]
            self._ledgers[source.name, group.key] = RowDifferences.of(source, group.key, sides)
        return self._ledgers[source.name, group.key]

    def trial(self, read: GroupRead, keys: Mapping[str, Column], time_ms: Ints, pins: Ints) -> GroupTrial:
        ledger = self.ledger(read.group)
        return GroupTrial(
            ledger.suspects(),
            lambda causes: read_group(read, keys, time_ms, ledger.under(causes), pins_under(causes, pins)),
        )

    @cached_property
    def commit_ms(self) -> Ints:
        """The time of each commit, by its number. What a live writer commits later is left out everywhere."""
        times = self._reader.commit_times()
        commit_ms = np.zeros(max(times, default=0) + 1, np.int64)
        commit_ms[list(times)] = list(times.values())
        return commit_ms

    def _offline(self, leaf: Source) -> SourceRows:
        if self._present.sources.get(leaf.name) == leaf:
            return self._history.rows(leaf)
        try:
            return self._former_history.rows(leaf)
        except InputError as error:
            self.warnings.append(unreadable_warning(leaf, error))
            return self.archived(leaf)

    @cached_property
    def _former_history(self) -> History:
        return self._history.under(self._served)
