"""Writes the guesses about a log as definitions for its owner to review."""

import keyword
import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import yaml

from skewless.errors import InputError
from skewless.jobs.project.drafting.columns import ColumnGuess, guess_columns, words_of
from skewless.jobs.project.drafting.roles import Roles, guess_roles
from skewless.offline.io.readers import read_raw

_MAX_NAME_CHARS = 60
# The fixed columns of a sample, and the features that the template defines.
_RESERVED = (
    r"request_id|request_time|impression_time|weight|verified|index|null|true|false"
    r"|(user|item|all)_(events|positives|rate|bucket)(_\d+[hd])?"
)


@dataclass(frozen=True)
class DraftProject:
    """The drafted YAML `text`. `guesses` say which column plays each role, if any does."""

    text: str
    guesses: dict[str, str | None]
    warnings: list[str]


def draft(log: Path, folder: Path, time_column: str | None = None) -> DraftProject:
    """Drafts definitions for a project in `folder`, with a source `log` and a scene `main`."""
    table = read_raw(log, skip_torn=True)
    if not table.num_rows:
        raise InputError(f"{log} has no rows to guess from")
    columns = guess_columns(table)
    try:
        roles = guess_roles(columns, time_column)
    except InputError as error:
        raise InputError(f"{log}: {error}") from None
    declared = [column for column in columns if column.type and column not in (roles.time, roles.arrival)]
    names = _names(declared, roles)
    kind = roles.kind if roles.shown else None
    roles_played = (roles.event_id, roles.request_id, roles.user, roles.item, roles.label, kind)
    taken = {*names.values()}
    text = _template().render(
        path=_path_from(folder, log),
        roles=roles,
        names=names,
        keys={role: column for role, column in (("user", roles.user), ("item", roles.item)) if column},
        key_names=[names[column] for column in (roles.user, roles.item) if column],
        kept=[name for column, name in names.items() if column not in roles_played],
        outcomes={_free_name(kind, taken): kind for kind in roles.outcomes},
        left_out=[column.path for column in columns if column.type is None],
    )
    doubts = [f"column {guess.path!r} is drafted as text: {guess.doubt}" for guess in declared if guess.doubt]
    if roles.kind and not roles.shown:
        doubts.append(
            "the log seems to mix kinds of row, and the draft counts them all as impressions: "
            f"{roles.kind.path!r} is {', '.join(map(repr, roles.kind.few_values))}; choose one with `where`"
        )
    return DraftProject(text, _guesses(roles), doubts)


def _guesses(roles: Roles) -> dict[str, str | None]:
    columns = {"time": roles.time, "request_id": roles.request_id, "user": roles.user, "item": roles.item}
    label = roles.label.path if roles.label else ", ".join(roles.outcomes) or None
    return {**{role: column.path if column else None for role, column in columns.items()}, "label": label}


def _names(columns: Sequence[ColumnGuess], roles: Roles) -> dict[ColumnGuess, str]:
    taken = {time.path for time in (roles.time, roles.arrival) if time}
    return {
        column: "request_id" if column is roles.request_id else _free_name(column.path, taken)
        for column in columns
    }


def _free_name(written: str, taken: set[str]) -> str:
    """Makes a name that an expression can use and that is not `taken`, and adds it to those."""
    stem = unicodedata.normalize("NFKC", "_".join(words_of(written)))[:_MAX_NAME_CHARS]
    if not (stem.isidentifier() and re.fullmatch(r"\w+", stem)):
        stem = f"column_{re.sub(r'[^a-z0-9]+', '_', stem)}".rstrip("_")
    name, count = stem, 1
    while name in taken or keyword.iskeyword(name) or re.fullmatch(_RESERVED, name):
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name


def _path_from(folder: Path, log: Path) -> str:
    """Returns a relative path if the log lies in or beside the project, so that the two can move together."""
    log, folder = Path(os.path.abspath(log)), folder.resolve()
    return os.path.relpath(log, folder) if log.is_relative_to(folder.parent) else str(log)


def _quoted(text: str) -> str:
    """Quotes any text as a YAML scalar on one line."""
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["quoted"] = _quoted
    return environment.from_string(Path(__file__).with_name("skewless.yaml.jinja").read_text("utf-8"))
