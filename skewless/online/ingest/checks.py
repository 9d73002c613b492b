"""Checks that come before rows are archived. A commit that cannot be merged would block all later ones."""

from collections.abc import Iterable, Mapping

from skewless.errors import StoreUnavailable
from skewless.online.ingest.merge import GroupState
from skewless.online.ingest.state_catalog import StateInputs
from skewless.online.stores import LOST_DATA, StoreSnapshot
from skewless.pipelines.formats.archive import PendingCommit
from skewless.pipelines.specs import Source, SourceRows


class WriteChecks:
    """Checks a write against the keyed states of one plan."""

    def __init__(self, states: Mapping[str, StateInputs]) -> None:
        self._states = states

    def check_rows(self, leaf: Source, rows: SourceRows) -> None:
        """Raises `InputError` if a group refuses the rows, as it does a table that contradicts itself."""
        for group in self._groups_of(leaf):
            group.engine.check(rows)

    def try_operators(self, parts: Iterable[PendingCommit]) -> None:
        """Raises whatever a user's operator would raise if the rows were merged."""
        for part in parts:
            for group in self._groups_of(part.leaf):
                group.evaluate(part.rows)

    def require_states(self, snapshot: StoreSnapshot) -> None:
        """Raises `StoreUnavailable` if the store lacks one of the states, as Redis may after a restart."""
        if not snapshot.head.epoch or not self._states.keys() <= snapshot.manifest.states.keys():
            raise StoreUnavailable(LOST_DATA)

    def _groups_of(self, leaf: Source) -> list[GroupState]:
        states = (inputs.state for inputs in self._states.values() if leaf.rows_fingerprint in inputs.leaves)
        return [state for state in states if isinstance(state, GroupState)]
