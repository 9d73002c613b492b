"""Compiles sources, which say how raw rows become typed rows with times."""

from dataclasses import dataclass, replace

from skewless.errors import InputError
from skewless.feature_defs.compiler.sources.columns import RowScope, time_column, whole_name
from skewless.feature_defs.compiler.sources.snapshots import as_snapshots
from skewless.feature_defs.expressions import check_types, parse
from skewless.feature_defs.parsing import ConfigEntry, Declarations, Mistakes, Namespace, in_dependency_order
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, KEY_TYPES, STRING, TIMESTAMP, DataType
from skewless.pipelines.intake import INDEX
from skewless.pipelines.specs import DAY_MS, MEMBER, Expr, Source, SourceColumn, TimeColumn

_NO_TOPIC = (
    "a topic cannot say when a snapshot is whole; load snapshots from their `path` with "
    "`skewless materialize`, or write `kind: changelog` if the topic has changes"
)


@dataclass(frozen=True)
class CheckedSource:
    """A compiled source, with a namespace of its columns.

    The namespace includes the columns that have a mistake, so that using one is not reported as well.
    """

    source: Source
    columns: Namespace[DataType]

    def typed(
        self, entry: ConfigEntry, key: str, mistakes: Mistakes, expected: DataType | None = None
    ) -> Expr | None:
        """Types the expression under `key` over these columns. Returns None if it is absent or invalid."""
        with mistakes.at(entry.place_of(key)):
            text, place = entry[key], entry.place_of(key)
            if text in self.columns and not text.isidentifier():
                return whole_name(text, self.columns[text], expected)
            syntax = parse(text)
            return check_types(
                syntax, self.columns.pick(dict.fromkeys(syntax.names, place), mistakes), expected=expected
            )
        return None


def compile_sources(declarations: Declarations, mistakes: Mistakes) -> Namespace[CheckedSource]:
    """Compiles every source, with each union after its members."""
    declared = declarations.sources
    sources: Namespace[CheckedSource] = declarations.namespace("sources", "source")

    def members(name: str) -> list[str]:
        return [member for member in declared.part(name).part("union") if member in declared]

    for name in in_dependency_order(declared, members, declared.place_of, mistakes):
        with mistakes.at(declared.place_of(name)):
            entry = declared[name]
            if "union" in entry:
                sources.values[name] = _union(name, entry, sources, mistakes)
            else:
                sources.values[name] = _leaf(name, entry, declarations, mistakes)
    return sources


def _leaf(name: str, entry: ConfigEntry, declarations: Declarations, mistakes: Mistakes) -> CheckedSource:
    scope = RowScope(name, entry, mistakes)
    _check_keys_fit(entry, mistakes)
    identity = _identity(entry, scope, mistakes)
    filters = {}
    for key in ("where", "deleted"):
        with mistakes.at(entry.place_of(key)):
            filters[key] = scope.typed(entry[key], BOOL)
    source = Source(
        name,
        "events" if entry["kind"] == "events" else "table",
        scope.columns,
        time=_time(entry, "time", scope, mistakes),
        arrival=_time(entry, "arrival", scope, mistakes),
        delay_ms=entry.get("delay", 0),
        id=identity,
        dedupe_ms=entry.get("dedupe_for", DAY_MS),
        fields=scope.fields,
        where=filters.get("where"),
        explode=tuple(entry.part("explode")),
        deleted=filters.get("deleted"),
    )
    if (
        entry["kind"] == "snapshots" and "time" in entry
    ):  # With no time, there is one snapshot: a plain table.
        source = as_snapshots(source, declarations)
    return CheckedSource(source, scope.types)


def _check_keys_fit(entry: ConfigEntry, mistakes: Mistakes) -> None:
    """Reports keys that make no sense for this kind of source, or with its other keys."""
    kind = entry.get("kind")
    is_events, is_table = kind == "events", kind in ("table", "changelog", "snapshots")
    if is_events and "time" not in entry:
        mistakes.add(entry.place, "a source of events needs `time`")
    if kind == "changelog" and "time" not in entry:
        mistakes.add(entry.place, "a change log needs `time`")
    always_counts = "a table with no `time` counts for every request; give it a `time`, or remove this key"
    conflicts = (
        ("arrival", is_table and "time" not in entry, always_counts),
        ("delay", is_table and "time" not in entry, always_counts),
        ("delay", "arrival" in entry, "give `arrival` or `delay`, not both"),
        ("deleted", is_events, "only a table's rows can be deleted; leave events out with `where`"),
        (
            "deleted",
            kind == "snapshots",
            "a key is deleted by its absence from a snapshot; leave rows out with `where`",
        ),
        ("topic", kind == "snapshots", _NO_TOPIC),
        ("max_shrink", kind not in (None, "snapshots"), "only snapshots are judged by their size"),
        ("dedupe_for", is_table, "a table's rows are never deduplicated"),
        ("dedupe_for", is_events and "id" not in entry, "events are deduplicated by `id`, and there is none"),
    )
    for key, is_conflict, cause in conflicts:
        if key in entry and is_conflict:
            mistakes.add(entry.place_of(key), cause)


def _identity(entry: ConfigEntry, scope: RowScope, mistakes: Mistakes) -> tuple[str, ...]:
    """Returns the columns that identify a row. With `explode`, they include the position in the list."""
    names = list(entry.part("id"))
    if names and entry.part("explode") and INDEX not in names:
        names.append(INDEX)
    for name in names:
        scope.declare_if_absent(name, INT64 if name == INDEX and entry.part("explode") else STRING)
        with mistakes.at(entry.place_of("id")):
            if scope.types[name] not in KEY_TYPES:
                raise InputError(f"{name!r} is {scope.types[name]}, which cannot identify a row")
    return tuple(names)


def _time(entry: ConfigEntry, key: str, scope: RowScope, mistakes: Mistakes) -> TimeColumn | None:
    if key not in entry:
        return None
    settings = entry.part(key)
    with mistakes.at(entry.place_of(key)):
        name = settings["column"]
        time = time_column(name, settings)
        if name not in scope.types:
            scope.types.hints[name] = f"to use the time as a value, add `{name}: timestamp` to its columns"
        elif (type := scope.types[name]) in (INT64, FLOAT64):
            if "unit" not in settings and "format" not in settings:
                raise InputError(f"{name!r} is a number, so give its unit: {{column: {name}, unit: ms}}")
        elif type not in (STRING, TIMESTAMP):
            raise InputError(f"{name!r} is {type}, which cannot be a time")
        return time
    return TimeColumn("")  # A placeholder, so that later checks do not take the source for a timeless one.


def _union(
    name: str, entry: ConfigEntry, sources: Namespace[CheckedSource], mistakes: Mistakes
) -> CheckedSource:
    checked = list(sources.pick(entry["union"].places, mistakes).values())
    leaves = tuple(leaf for member in checked for leaf in member.source.leaves)
    _check_members(leaves, entry.get("kind"))
    columns = _shared_columns(name, checked)
    shared = {column: SourceColumn(type) for column, type in columns.valid().items()}
    if leaves[0].snapshots:
        shared[MEMBER] = SourceColumn(STRING)
    identity = leaves[0].id
    if any(leaf.id != identity for leaf in leaves) or not shared.keys() >= set(identity):
        identity = ()
    return CheckedSource(Source(name, leaves[0].kind, shared, id=identity, members=leaves), columns)


def _check_members(leaves: tuple[Source, ...], kind: str | None) -> None:
    first, seen = leaves[0], set()
    is_table = kind == "changelog" or (kind == "snapshots" and first.is_timeless)
    if ("table" if is_table else kind) not in (None, first.declared_kind):
        raise InputError(f"the union's kind is {kind}, but that of {first.name!r} is {first.declared_kind}")
    for leaf in leaves:
        if leaf.name in seen:
            raise InputError(f"the union holds {leaf.name!r} twice")
        if leaf.declared_kind != first.declared_kind:
            kinds = f"{first.name!r} is {first.declared_kind}, {leaf.name!r} is {leaf.declared_kind}"
            raise InputError(f"a union has one kind: {kinds}")
        if leaf.is_timeless != first.is_timeless:
            raise InputError(f"{first.name!r} and {leaf.name!r} must both have a `time`, or neither")
        seen.add(leaf.name)


def _shared_columns(name: str, members: list[CheckedSource]) -> Namespace[DataType]:
    """Returns the columns that all members have with the same type, and a hint for each of the others."""
    columns: Namespace[DataType] = Namespace("column", within=f"source {name!r}")
    if any(member.columns.unread_prefixes for member in members):
        return replace(columns, unread_prefixes=("",))
    for column in dict.fromkeys(column for member in members for column in member.columns.values):
        lacking = [member.source.name for member in members if column not in member.columns]
        types = {member.source.name: member.columns.values.get(column) for member in members}
        if lacking:
            columns.hints[column] = f"its member {lacking[0]!r} lacks it"
        elif None in types.values():
            columns.values[column] = None
        elif len(set(types.values())) > 1:
            columns.hints[column] = "it is " + " but ".join(
                f"{t} in {member!r}" for member, t in types.items()
            )
        else:
            columns.values[column] = members[0].columns[column]
    return columns
