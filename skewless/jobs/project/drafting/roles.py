"""Guesses what a log's columns stand for, by their names or, if they have none, by their values and order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from skewless.errors import InputError, suggest
from skewless.jobs.project.drafting.columns import ColumnGuess
from skewless.pipelines.columns import FLOAT64, INT64, STRING, TIMESTAMP
from skewless.pipelines.intake import loose_name

_TIME_WORDS = {"time", "timestamp", "datetime", "date", "ts", "at", "t", "when", "epoch"}
_PERIOD_WORDS = {"hour", "day", "dt", "ds"}  # Such a column is a time only if its values are times.
_ARRIVAL_WORDS = {"arrival", "arrived", "received", "ingested"}
_KIND = r"event(type|name)?|type|kind|action(type)?|behaviou?r(type)?"
_EVENT_ID = r"eventid"
_REQUEST_ID = r"(request|req|ranking|query|search|auction|pv|r)id"
_LIST_ID = r"(impression|imp|slate|page|list)?id"
_ID = r"(id|uuid|key|code|sku|no|num|number)?"
_USER = rf"(user|customer|member|visitor|viewer|reviewer|reader|listener|buyer|account|card|cc){_ID}|uid"
_USER_STAND_IN = r"(device|cookie|client|session)(id|uuid)"
_THING = (
    "item|product|sku|ad|adgroup|movie|video|article|news|post|song|book|listing|doc|document|track|offer"
)
_ITEM = rf"({_THING}){_ID}|asin|isbn|iid"
_ITEM_STAND_IN = r"parentasin|(creative|campaign|business|venue|artist|game|content|site|app)id"
_ITEMS = rf"({_THING})(s|ids|idlist|list)"
_SHOWN = ("impression", "imp", "show", "shown", "exposure", "display", "view", "pv", "pageview")
_SHOWN_LIST_WORDS = {"inview", "shown", "impressions", "candidates", "slate", "displayed", "exposed"}
_CHOSEN_LIST_WORDS = {"clicked", "clicks", "purchased", "chosen"}
_PLAIN_KIND = r"\w[\w .-]{0,39}"
_LABEL = r"(is|has|was)?(click|clicked|clk|label|target|converted|conversion|purchased?|fraud|liked?|y)s?"
_RATING = r"(star)?rating|overall|stars"


@dataclass(frozen=True)
class Roles:
    """The column that plays each role in a log.

    `kind` tells apart the kinds of row in a mixed log. If `item` is a list, a row is a request that showed
    several items, and `exploded` are the lists that have an element for each. The `label` may then be one of
    those, or a list of the items that were chosen.
    """

    time: ColumnGuess | None
    arrival: ColumnGuess | None
    event_id: ColumnGuess | None
    request_id: ColumnGuess | None
    user: ColumnGuess | None
    item: ColumnGuess | None
    label: ColumnGuess | None
    kind: ColumnGuess | None
    exploded: tuple[ColumnGuess, ...] = ()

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
    others = [column for column in columns if column is not time and not column.is_list]
    lists = [column for column in columns if column.is_list]
    arrivals = (column for column in others if column.holds_times and _ARRIVAL_WORDS & {*column.words})
    keys = [column for column in others if column.type in (INT64, STRING)]
    numbers = [column for column in others if column.type in (INT64, FLOAT64)]
    roles = Roles(
        time=time,
        arrival=next(arrivals, None) if time else None,
        event_id=_named(_EVENT_ID, keys),
        request_id=_named(_REQUEST_ID, keys),
        user=_named(_USER, keys) or _named(_USER_STAND_IN, keys),
        item=_named(_ITEM, keys) or _named(_ITEM_STAND_IN, keys),
        label=_named(_LABEL, [column for column in others if column.is_binary]) or _named(_RATING, numbers),
        kind=_named(_KIND, [column for column in others if len(column.few_values) > 1]),
    )
    if not roles.shown and (items := _item_list(roles, lists)):
        roles = _with_item_list(roles, items, lists, keys)
    return _by_position(roles, others) if all(column.is_nameless for column in columns) else roles


def _item_list(roles: Roles, lists: Sequence[ColumnGuess]) -> ColumnGuess | None:
    """Finds the list of the items that a row is about. A list of earlier items is not that."""
    ids = [column for column in lists if column.element in (INT64, STRING) and column is not roles.time]
    if roles.time and roles.time.is_list:
        beside = [column for column in ids if column.lengths == roles.time.lengths]
        return next((column for column in beside if re.match(_THING, column.words[0])), None)
    shown = (column for column in ids if column.has_outcomes or _SHOWN_LIST_WORDS & {*column.words})
    return next(shown, None) or (None if roles.item else _named(_ITEMS, ids))


def _with_item_list(
    roles: Roles, items: ColumnGuess, lists: Sequence[ColumnGuess], keys: Sequence[ColumnGuess]
) -> Roles:
    beside = [column for column in lists if column.lengths == items.lengths]
    label = _named(_LABEL, [column for column in beside if column.is_binary])
    chosen = (
        column
        for column in lists
        if column is not items and column.type == items.type and _CHOSEN_LIST_WORDS & {*column.words}
    )
    label = items if items.has_outcomes else label or next(chosen, None) or roles.label
    return replace(
        roles,
        request_id=roles.request_id or _named(_LIST_ID, keys),
        item=items,
        label=label,
        exploded=tuple(
            column for column in beside if column is not label or column is items or label.is_binary
        ),
    )


def _by_position(roles: Roles, columns: Sequence[ColumnGuess]) -> Roles:
    """Fills the roles of a log with no header, in the usual order: request, user, item, and then outcome."""
    if roles.time is None:
        return replace(roles, label=next((column for column in columns[:1] if column.is_binary), None))
    kinds = (column for column in columns if {*map(loose_name, column.few_values)} & {*_SHOWN})
    kind = next(kinds, None)
    keys = [column for column in columns if column.type in (INT64, STRING) and column is not kind]
    if roles.item:
        request_id = keys.pop(0) if len(keys) > 1 and keys[0].is_unique else None
        return replace(roles, request_id=request_id, user=next(iter(keys), None))
    user, item = [*keys, None, None][:2]
    outcomes = (column for column in columns if column.is_rating and column not in (user, item))
    return replace(roles, user=user, item=item, kind=kind, label=None if kind else next(outcomes, None))


def _event_time(columns: Sequence[ColumnGuess]) -> ColumnGuess | None:
    """Prefers a column of times with a fitting name, then any times, then one only named like a time.

    Returns None if no column could be the time.
    """

    def fitness(column: ColumnGuess) -> tuple[bool, ...]:
        words = {*column.words}
        is_named = bool(words & _TIME_WORDS or (words & _PERIOD_WORDS and column.holds_times))
        # Numbers alone prove little: a ten-digit id would pass for seconds.
        is_time = column.holds_times and (is_named or column.element in (TIMESTAMP, STRING))
        is_day = bool(words & {"date", *_PERIOD_WORDS})
        return is_time, is_named, not column.is_list, not words & _ARRIVAL_WORDS, not is_day

    best, possible = max(columns, key=fitness), [column for column in columns if column.holds_times]
    if any(fitness(best)[:2]):
        return best
    if len(possible) == 1 and possible[0].is_nameless:
        return possible[0]
    if possible:
        names = ", ".join(repr(column.path) for column in possible[:20])
        raise InputError(f"no column is named like a time; give --time-column one of {names}")
    return None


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
