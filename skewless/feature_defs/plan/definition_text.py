"""Prints compiled definitions as short text, for describing a plan and the changes between two."""

from collections.abc import Mapping

from skewless.feature_defs.expressions import to_text
from skewless.feature_defs.parsing import format_duration
from skewless.pipelines.aggregation.aggregates import AGGREGATES
from skewless.pipelines.specs import (
    DEFAULT_CAP,
    Aggregation,
    Expr,
    Impressions,
    Label,
    Lookup,
    Negatives,
    SnapshotRules,
    Source,
    SourceColumn,
    TimeColumn,
    Window,
    set_fields,
)


def source_texts(source: Source) -> dict[str, str]:
    """Returns the text of each setting that the source has, by its key in the YAML."""
    is_deduplicated = source.kind == "events" and source.id and not source.members
    texts = {
        "union": ", ".join(member.name for member in source.members),
        "where": _clause("", source.where),
        "explode": ", ".join(source.explode),
        "time": _time_text(source.time),
        "arrival": _time_text(source.arrival),
        "delay": format_duration(source.delay_ms) if source.delay_ms else "",
        "id": ", ".join(source.id),
        "dedupe_for": format_duration(source.dedupe_ms) if is_deduplicated else "",
        "deleted": _clause("", source.deleted),
        "changes kept": _snapshot_text(source.snapshots) if source.snapshots else "",
    }
    return {key: text for key, text in texts.items() if text}


def _snapshot_text(rules: SnapshotRules) -> str:
    keys = " and ".join(f"[{', '.join(key)}]" for key in rules.keys)
    ignored = f"ignoring {', '.join(rules.ignored)}" if rules.ignored else ""
    return _joined(
        f"by {keys}" if keys else "", ignored, "with every row, for a ttl" if rules.expires else ""
    )


def column_text(name: str, column: SourceColumn) -> str:
    origin = _time_text(column.time) or column.path
    return _joined(
        str(column.type), _clause("= ", column.expr), f"from {origin}" if origin not in (None, name) else ""
    )


def key_text(bindings: Mapping[str, str]) -> str:
    """Prints each key column with the name that the scene supplies for it."""
    pairs = ", ".join(f"{column} <- {binding}" for column, binding in bindings.items())
    return f"key {pairs}" if pairs else "global"


def window_text(window: Window) -> str:
    if window.length_ms is None:
        return "window all"
    step = "exact" if window.step_ms == 1 else format_duration(window.step_ms)
    return f"window {format_duration(window.length_ms)}, step {step}"


def stored_text(spec: Aggregation | Lookup) -> str:
    """Prints what a stored feature looks up or aggregates, without its window."""
    if isinstance(spec, Lookup):
        return f"column {spec.column}"
    kinds = {name: option.kind for name, option in AGGREGATES[spec.function].options.items()}
    options = [
        f"{name}={format_duration(value) if kinds[name] == 'duration' and isinstance(value, int) else value}"
        for name, value in spec.options.items()
    ]
    options += [f"cap={spec.cap}"] if spec.cap != DEFAULT_CAP else []
    return _joined(
        spec.function + (f"({', '.join(options)})" if options else ""),
        "of age" if spec.aligned and spec.of is None else _clause("of ", spec.of),
        f"in the sequence [{', '.join(map(to_text, spec.aligned))}]" if spec.aligned else "",
        _clause("by ", spec.by),
        _clause("where ", spec.where),
    )


def impressions_text(impressions: Impressions) -> str:
    return _joined(
        impressions.source.name,
        _within_text(impressions.within_ms, impressions.early_ms),
        f"keep {', '.join(impressions.keep)}" if impressions.keep else "",
        f"request time in {impressions.request_time}" if impressions.request_time else "",
        separator=", ",
    )


def label_text(label: Label) -> str:
    if label.source is None:
        return _clause("the impression's ", label.of)
    return _joined(
        _joined(
            label.agg or "any",
            _clause("of ", label.of),
            f"in {label.source.name}",
            _clause("where ", label.where),
        ),
        _within_text(label.within_ms, label.early_ms),
        f"after {label.after}" if label.after else "",
        f"matched on {', '.join(label.match)}" if label.match else "",
        separator=", ",
    )


def negatives_text(negatives: Negatives) -> str:
    return f"keep {negatives.rate} of those without {negatives.label}"


def _time_text(time: TimeColumn | None) -> str:
    if time is None:
        return ""
    settings = ", ".join(f"{key} {value}" for key, value in set_fields(time).items() if key != "column")
    return f"{time.column} ({settings})" if settings else time.column


def _within_text(within_ms: int, early_ms: int) -> str:
    return f"within {format_duration(within_ms)}" + (
        f", early {format_duration(early_ms)}" if early_ms else ""
    )


def _clause(lead: str, expr: Expr | None) -> str:
    return "" if expr is None else lead + to_text(expr)


def _joined(*parts: str, separator: str = " ") -> str:
    return separator.join(filter(None, parts))
