"""Writes the guesses about a log as definitions for its owner to review."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from skewless.errors import InputError
from skewless.jobs.project.drafting.columns import ColumnGuess, guess_columns
from skewless.jobs.project.drafting.declared_columns import DeclaredColumns, quoted
from skewless.jobs.project.drafting.first_rows import MAX_ROWS, first_rows
from skewless.jobs.project.drafting.roles import Roles, guess_roles
from skewless.pipelines.columns import STRING


@dataclass(frozen=True)
class DraftProject:
    """The drafted YAML `text`. `guesses` say which column plays each role, if any does.

    `saw_all_rows` is false if the log is so long that only its start was read.
    """

    text: str
    guesses: dict[str, str | None]
    warnings: list[str]
    saw_all_rows: bool


def draft(folder: Path, settings: Mapping[str, object], time: Mapping[str, str]) -> DraftProject:
    """Drafts definitions for a project in `folder`, with a source `log` and a scene `main`.

    `settings` are the source's keys that say where the log is and how it is written. `time` holds those keys
    of its `time` that are not to be guessed.
    """
    table = first_rows(settings, folder)
    if not table.num_rows:
        raise InputError("the log has no rows to guess from")
    columns = guess_columns(table, str(settings["decimal"]) if "decimal" in settings else None)
    roles = guess_roles(columns, time.get("column"))
    declared = DeclaredColumns(columns, roles)
    kind = roles.kind if roles.shown else None
    played = (roles.event_id, roles.request_id, roles.user, roles.item, roles.label, roles.time, kind)
    kept = [name for column, name in declared.names.items() if column not in played]
    keys = {"user": declared.names[roles.user] if roles.user else None, "item": declared.item}
    text = _template().render(
        settings=settings,
        roles=roles,
        columns=declared,
        time={**_time_keys(roles.time, time), "column": declared.time},
        arrival=_time_keys(roles.arrival, {}),
        keys={role: name for role, name in keys.items() if name},
        kept=kept,
        inputs={} if roles.time else _row_features(declared, [*filter(None, keys.values()), *kept]),
        outcomes={declared.free_name(kind): kind for kind in roles.outcomes},
        left_out=[column.path for column in columns if column.type is None],
    )
    saw_all_rows = table.num_rows < MAX_ROWS
    return DraftProject(text, _guesses(roles), _doubts(columns, roles, saw_all_rows), saw_all_rows)


def _time_keys(column: ColumnGuess | None, given: Mapping[str, str]) -> dict[str, str]:
    if column is None:
        return {}
    guessed = None if given.keys() & {"unit", "format"} else column.time
    keys = {"column": column.path, "unit": guessed and guessed.unit, "format": guessed and guessed.format}
    return {key: str(value) for key, value in {**keys, **given}.items() if value}


def _row_features(declared: DeclaredColumns, names: Sequence[str]) -> dict[str, str]:
    """Maps each column to the feature that it gives: itself or, for text, its hash."""
    is_text = {name: STRING in (declared.types[name], *declared.types[name].children) for name in names}
    return {name: declared.free_name(f"{name}_hash") if is_text[name] else name for name in names}


def _guesses(roles: Roles) -> dict[str, str | None]:
    columns = {"time": roles.time, "request_id": roles.request_id, "user": roles.user, "item": roles.item}
    label = roles.label.path if roles.label else ", ".join(roles.outcomes) or None
    return {**{role: column.path if column else None for role, column in columns.items()}, "label": label}


def _doubts(columns: Sequence[ColumnGuess], roles: Roles, saw_all_rows: bool) -> list[str]:
    doubts = [
        f"column {column.path!r} is drafted as text: {column.doubt}"
        for column in columns
        if column.doubt and column not in (roles.time, roles.arrival)
    ]
    if roles.kind and not roles.shown:
        doubts.append(
            "the log seems to mix kinds of row, and the draft counts them all as impressions: "
            f"{roles.kind.path!r} is {', '.join(map(repr, roles.kind.few_values))}; choose one with `where`"
        )
    if roles.time is None:
        doubts.append(
            "no column looks like a time, so the draft gives every row the same one, and has no features "
            "over time windows; if there is a time, name it with --time-column"
        )
    elif roles.user and roles.user.is_nameless:
        doubts.append("the columns have no names, so their roles are guessed from their order; give --names")
    if not saw_all_rows:
        doubts.append(f"the types are guessed from the first {MAX_ROWS:,} rows only")
    return doubts


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["quoted"] = quoted
    return environment.from_string(Path(__file__).with_name("skewless.yaml.jinja").read_text("utf-8"))
