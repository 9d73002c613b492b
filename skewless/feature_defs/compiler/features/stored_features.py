"""Compiles one entry under a group's `features`: a table lookup, or an aggregate for each of its windows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from skewless.errors import InputError
from skewless.feature_defs.compiler.sources import CheckedSource
from skewless.feature_defs.parsing import AlreadyReported, ConfigEntry, Mistakes
from skewless.feature_defs.parsing.schema import AGGREGATE_OPTIONS
from skewless.pipelines.aggregation.aggregates import aggregation
from skewless.pipelines.columns import BOOL
from skewless.pipelines.specs import DAY_MS, DEFAULT_CAP, Aggregation, Expr, Lookup, Window

_DEFAULT_STEPS_MS = (DAY_MS, 3_600_000, 300_000, 60_000, 10_000, 1_000)
_STEPS_PER_WINDOW = 12
_AGE = "age"


def _window(length_ms: int | None, step_ms: int | None = None) -> Window:
    """Builds a window. By default its step is the largest standard one that fits 12 times into its length.

    A window that is too short for any of those is exact.
    """
    if length_ms is None:
        return Window(None)
    fitting = (step for step in _DEFAULT_STEPS_MS if step * _STEPS_PER_WINDOW <= length_ms)
    return Window(length_ms, step_ms or next(fitting, 1))


def feature_names(name: str, entry: ConfigEntry) -> Iterator[str]:
    """Yields the names that the entry defines. These are known even if the rest of it has a mistake."""
    if "column" in entry:
        yield name
        return
    if (
        entry.is_broken("of")
        or entry.is_broken("age")
        or len(entry["windows"].values) < len(entry["windows"])
    ):
        raise AlreadyReported
    for part in _suffixes(entry):
        for window in entry["windows"]:
            yield _full_name(name, part, window)


def stored_features(
    name: str, entry: ConfigEntry, source: CheckedSource, mistakes: Mistakes
) -> dict[str, Aggregation | Lookup]:
    kind, source_name = source.source.kind, source.source.name
    if "column" not in entry:
        if kind == "table":
            raise InputError(f"{source_name!r} is a table, which has no aggregates; write {{column: NAME}}")
        return _aggregations(name, entry, source, mistakes)
    if kind == "events":
        instead = f"{{agg: last, of: {entry['column']}, windows: [all]}}"
        raise InputError(f"{source_name!r} holds events, which have no latest row; write {instead}")
    with mistakes.at(entry.place_of("column")):
        return {name: Lookup(entry["column"], source.columns[entry["column"]])}
    raise AlreadyReported


def _full_name(name: str, part: str | None, window: str) -> str:
    return f"{name}_{window}" if part is None else f"{name}_{part}_{window}"


def _suffixes(entry: ConfigEntry) -> list[str | None]:
    """Returns the name suffix of each list in a sequence, or `[None]` for a plain aggregate."""
    of, age = entry.get("of"), [_AGE] if entry.get("age") else []
    if isinstance(of, ConfigEntry):
        return [*of, *age]
    return [of, *age] if age and of else [None]


def _aggregations(
    name: str, entry: ConfigEntry, source: CheckedSource, mistakes: Mistakes
) -> dict[str, Aggregation | Lookup]:
    where, by = source.typed(entry, "where", mistakes, BOOL), source.typed(entry, "by", mistakes)
    parts = _typed_parts(entry, source, mistakes)
    if "by" in entry and by is None:
        raise AlreadyReported
    aligned = () if None in parts else tuple(of for of in parts.values() if of is not None)
    options, cap = _options(entry), entry.get("cap", DEFAULT_CAP)
    over = partial(aggregation, entry["agg"], where=where, by=by, aligned=aligned, options=options, cap=cap)
    windows = {
        text: _window(length_ms, entry.get("step")) for text, length_ms in entry["windows"].values.items()
    }
    return {
        _full_name(name, part, text): over(window, of=of)
        for part, of in parts.items()
        for text, window in windows.items()
    }


def _typed_parts(
    entry: ConfigEntry, source: CheckedSource, mistakes: Mistakes
) -> dict[str | None, Expr | None]:
    """Maps each suffix to the typed expression that is aggregated under it.

    A plain aggregate has the suffix None. The ages of a sequence have the expression None.
    """
    if isinstance(of := entry.get("of"), ConfigEntry):
        parts: dict[str | None, Expr | None] = {part: source.typed(of, part, mistakes) for part in of}
    else:
        parts = {of if entry.get("age") else None: source.typed(entry, "of", mistakes)}
    if "of" in entry and None in parts.values():
        raise AlreadyReported
    if not parts or (entry.get("age") and not of):
        raise InputError("a sequence needs at least one column under `of`")
    if entry.get("age"):
        if _AGE in parts:
            raise AlreadyReported  # It was reported as a feature that is defined twice.
        parts[_AGE] = None
    return parts


def _options(entry: ConfigEntry) -> dict[str, Any]:
    options = {key: entry[key] for key in AGGREGATE_OPTIONS if key in entry}
    return {
        key: tuple(value[item] for item in value) if isinstance(value, ConfigEntry) else value
        for key, value in options.items()
    }
