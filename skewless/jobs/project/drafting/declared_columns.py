"""Gives a log's columns names that expressions can use, and writes their declarations."""

import keyword
import re
import sys
import unicodedata
from collections.abc import Sequence

import yaml

from skewless.jobs.project.drafting.columns import ColumnGuess, words_of
from skewless.jobs.project.drafting.roles import Roles
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, STRING, TIMESTAMP, DataType

_MAX_NAME_CHARS = 60
# The fixed columns of a sample, and the features that the template defines.
_RESERVED = (
    r"request_id|request_time|impression_time|weight|verified|index|null|true|false"
    r"|(user|item|all)_(events|positives|rate|rating|bucket)(_\d+[hd])?"
)
_CASTS = {INT64: "int({})", FLOAT64: "float({})"}
_NO_TIME = "timestamp(946684800000)"  # The start of the year 2000.


class DeclaredColumns:
    """The columns of the drafted source.

    Attributes:
        lines: Each column's declaration in YAML, by its name.
        types: Each column's type in a row, after `explode`.
        names: The name that each guessed column was given.
        exploded: The names of the lists to explode.
        time: What the source's `time` names.
        item: The name of the column that holds the item, if one does.
        label: The name of the column that holds the outcome, if one does.
    """

    def __init__(self, columns: Sequence[ColumnGuess], roles: Roles) -> None:
        self.lines: dict[str, str] = {}
        self.types: dict[str, DataType] = {}
        self.names: dict[ColumnGuess, str] = {}
        times = [time for time in (roles.time, roles.arrival) if time and not time.is_list]
        self._taken = {time.path for time in times}
        exploded = roles.exploded or tuple(time for time in [roles.time] if time and time.is_list)
        for column in columns:
            if column.type and column not in times:
                self.names[column] = self._name_for(column, roles)
        for column, name in self.names.items():
            self._declare(column, name, column in exploded)
        self.exploded = [self.names[column] for column in exploded]
        if roles.time is None:
            self.time = self._computed("time", TIMESTAMP, _NO_TIME)
        else:
            self.time = self.names.get(roles.time, roles.time.path)
        self.item = self.names[roles.item] if roles.item else None
        self.label = self.names[roles.label] if roles.label else None
        if roles.item and roles.item.has_outcomes:
            self.label = self._computed("clicked", BOOL, f'ends_with({self.item}, "-1")')
            self.item = self._computed("item_id", STRING, f"{self.item}[:-2]")
        elif self.label and self.types[self.label].kind == "list":
            self.label = self._computed("clicked", BOOL, f"coalesce({self.item} in {self.label}, false)")

    def free_name(self, written: str) -> str:
        """Makes a name that an expression can use, and that nothing else has."""
        stem = unicodedata.normalize("NFKC", "_".join(words_of(written)))[:_MAX_NAME_CHARS]
        if not (stem.isidentifier() and re.fullmatch(r"\w+", stem)):
            stem = f"column_{re.sub(r'[^a-z0-9]+', '_', stem)}".rstrip("_")
        name, count = stem, 1
        while name in self._taken or keyword.iskeyword(name) or re.fullmatch(_RESERVED, name):
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def _name_for(self, column: ColumnGuess, roles: Roles) -> str:
        if column is roles.request_id:
            return "request_id"
        if not column.is_nameless:
            return self.free_name(column.path)
        usual_names = (
            (roles.user, "user_id"),
            (roles.item, "shown" if column.has_outcomes else "item_id"),
            (roles.label, "label" if column.is_binary else "rating"),
            (roles.kind, "kind"),
        )
        return self.free_name(next((name for role, name in usual_names if role is column), column.path))

    def _declare(self, column: ColumnGuess, name: str, is_exploded: bool) -> None:
        type = column.element if is_exploded else column.type
        assert type is not None and column.element is not None
        if column.separator is None:
            self._read(name, type, column.path)
            return
        text = name
        if name != column.path:  # Within its own `expr`, a column's name stands for the raw field.
            self._read(text := self.free_name(f"{name}_text"), STRING, column.path)
        pieces = f"split({text})" if column.separator == " " else f'split({text}, "{column.separator}")'
        self._add(name, type, f"expr: {quoted(_CASTS.get(column.element, '{}').format(pieces))}")

    def _read(self, name: str, type: DataType, path: str) -> None:
        self._add(name, type, None if name == path else f"from: {quoted(path)}")

    def _computed(self, wanted_name: str, type: DataType, expression: str) -> str:
        self._add(name := self.free_name(wanted_name), type, f"expr: {quoted(expression)}")
        return name

    def _add(self, name: str, type: DataType, setting: str | None) -> None:
        self.types[name] = type
        self.lines[name] = f"{{type: {type}, {setting}}}" if setting else str(type)


def quoted(value: object) -> str:
    """Writes any text, flag, or list or mapping of them, as YAML on one line."""
    if isinstance(value, bool):
        return str(value).lower()
    style = "'" if isinstance(value, str) and '"' in value and value.isprintable() else '"'
    return yaml.safe_dump(
        value, default_style=style, default_flow_style=True, allow_unicode=True, width=sys.maxsize
    ).strip()
