"""Records which plans a state is to serve. `apply` and `rollback` write it."""

from pathlib import Path
from typing import NamedTuple

from skewless.files import is_locked, replace_file
from skewless.online.state.folder import read_notes_file
from skewless.pipelines.formats.state_folder import encode_notes, layout

Lineup = tuple[str, ...]
"""The fingerprints of plans that are served together. The first answers the requests that name none."""


class Releases(NamedTuple):
    """The lineups of plans that a state serves now, served before, and is about to serve.

    `current` is empty until the first `apply`. `earlier` are what rollbacks return to, the latest first.
    `next` is what a switch that is under way has asked the servers to open.
    """

    current: Lineup = ()
    earlier: tuple[Lineup, ...] = ()
    next: Lineup = ()

    @staticmethod
    def read(state: Path) -> "Releases":
        if not (fields := read_notes_file(state / layout.RELEASES)):
            return Releases()
        # Ignore the `next` of a switch that was killed, which no longer holds its lock.
        is_changing = fields["next"] and is_locked(state / layout.CHANGE_LOCK)
        upcoming = tuple(fields["next"]) if is_changing else ()
        return Releases(tuple(fields["current"]), tuple(map(tuple, fields["earlier"])), upcoming)

    def write(self, state: Path) -> None:
        replace_file(state / layout.RELEASES, encode_notes(self._asdict()))

    @property
    def kept(self) -> set[str]:
        """The plans that are served, or that a rollback can bring back."""
        return {plan for lineup in (self.current, *self.earlier) for plan in lineup}


def live_lineup(state: Path) -> Lineup:
    """The plans that the state serves. Until one has been applied, that is the plan that was opened last."""
    return Releases.read(state).current or tuple(last_opening(state)[:1])


def last_opening(state: Path) -> list[str]:
    """The plan and the kind of store that the state was last opened with, or an empty list."""
    notes = read_notes_file(state / layout.LAST_OPENED)
    return [notes["plan"], notes["store"]] if notes else []
