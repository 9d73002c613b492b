"""Guesses what a log's columns stand for, mostly by their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from skewless.errors import InputError, suggest
from skewless.jobs.project.drafting.columns import ColumnGuess
from skewless.pipelines.columns import INT64, STRING, TIMESTAMP
from skewless.pipelines.intake import loose_name

_TIME_WORDS = {"time", "timestamp", "datetime", "date", "ts", "at", "t", "when", "epoch"}
_ARRIVAL_WORDS = {"arrival", "arrived", "received", "ingested"}
_KIND = r"event(type|name)?|type|kind|action(type)?|behaviou?r(type)?"
_EVENT_ID = r"eventid"
_REQUEST_ID = r"(request|req|ranking|query|search|auction|pv|r)id"
_ID = r"(id|uuid|key|code|sku|no|num|number)?"
_USER = rf"(user|customer|member|visitor|viewer|buyer|account|card|cc){_ID}|uid"
_ITEM = rf"(item|product|sku|ad|adgroup|movie|video|article|post|song|listing|doc|document|track|offer){_ID}"
_SHOWN = ("impression", "imp", "show", "shown", "exposure", "display", "view", "pv", "pageview")
_PLAIN_KIND = r"\w[\w .-]{0,39}"
_LABEL = r"(is|has|was)?(click|clicked|clk|label|target|converted|conversion|purchased?|fraud|liked?|y)"


@dataclass(frozen=True)
class Roles:
    """The column that plays each role in a log. `kind` tells apart the kinds of row in a mixed log."""

    time: ColumnGuess
    arrival: ColumnGuess | None
    event_id: ColumnGuess | None
    request_id: ColumnGuess | None
    user: ColumnGuess | None
    item: ColumnGuess | None
    label: ColumnGuess | None
    kind: ColumnGuess | None

    @property
    def shown(self) -> str | None:
        """The kind of row that is an impression, if the other kinds can be joined to it as its outcomes."""
        if self.kind is None or self.label or not (self.request_id or self.user):
            return None
        kinds = {loose_name(kind): kind for kind in self._plain_kinds}
        return next((kinds[name] for name in _SHOWN if name in kinds and len(kinds) > 1), None)

    @property
    def outcomes(self) -> list[str]:
        """The other kinds, the most frequent first."""
        return [kind for kind in self._plain_kinds if kind != self.shown] if self.shown else []

    @property
    def _plain_kinds(self) -> list[str]:
        """The kinds of row whose names need no escapes in an expression or in YAML."""
        return [kind for kind in self.kind.few_values if re.fullmatch(_PLAIN_KIND, kind)] if self.kind else []


def guess_roles(columns: Sequence[ColumnGuess], time_column: str | None) -> Roles:
    time = _event_time(columns) if time_column is None else _given(time_column, columns)
    others = [column for column in columns if column is not time]
    arrivals = (column for column in others if _holds_times(column) and _ARRIVAL_WORDS & {*column.words})
    keys = [column for column in others if column.type in (INT64, STRING)]
    return Roles(
        time=time,
        arrival=next(arrivals, None),
        event_id=_named(_EVENT_ID, keys),
        request_id=_named(_REQUEST_ID, keys),
        user=_named(_USER, keys),
        item=_named(_ITEM, keys),
        label=_named(_LABEL, [column for column in others if column.is_binary]),
        kind=_named(_KIND, [column for column in others if len(column.few_values) > 1]),
    )


def _event_time(columns: Sequence[ColumnGuess]) -> ColumnGuess:
    """Prefers a column of times with a fitting name, then any times, then one only named like a time."""

    def fitness(column: ColumnGuess) -> tuple[bool, bool, bool, bool]:
        words = {*column.words}
        is_named = bool(words & _TIME_WORDS)
        # Numbers alone prove little: a ten-digit id would pass for seconds.
        is_time = column.type == TIMESTAMP or (is_named and column.unit is not None)
        return is_time, is_named, not words & _ARRIVAL_WORDS, "date" not in words

    best = max(columns, key=fitness)
    if not any(fitness(best)[:2]):
        names = ", ".join(repr(column.path) for column in columns[:20])
        raise InputError(f"no column looks like a time; give --time-column one of {names}")
    return best


def _holds_times(column: ColumnGuess) -> bool:
    return column.type == TIMESTAMP or column.unit is not None


def _given(path: str, columns: Sequence[ColumnGuess]) -> ColumnGuess:
    by_path = {column.path: column for column in columns}
    if path not in by_path:
        raise InputError(f"there is no column {path!r}{suggest(path, by_path)}")
    return by_path[path]


def _named(pattern: str, columns: Sequence[ColumnGuess]) -> ColumnGuess | None:
    """Finds the first column whose name fits, whatever its letter case, spacing and nesting.

    One that says `id` goes first: `track_id` names an item where `track_number` may not.
    """
    for column in sorted(columns, key=lambda column: column.words[-1:] != ["id"]):
        if any(re.fullmatch(pattern, "".join(column.words[start:])) for start in {0, column.path.count(".")}):
            return column
    return None
