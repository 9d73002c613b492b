"""Compiles the columns of one source, and the expressions that run on its raw rows."""

from dataclasses import replace

from skewless.errors import InputError
from skewless.feature_defs.expressions import (
    Syntax,
    check_types,
    guess_types,
    names_with_value_used,
    parse,
    renamed,
)
from skewless.feature_defs.parsing import (
    AlreadyReported,
    ConfigEntry,
    Mistakes,
    Namespace,
    in_dependency_order,
)
from skewless.feature_defs.parsing.schema import TIME_SETTINGS
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, STRING, TIMESTAMP, DataType
from skewless.pipelines.intake import INDEX
from skewless.pipelines.specs import Expr, Field, Ref, SourceColumn, TimeColumn


def whole_name(name: str, type: DataType, expected: DataType | None) -> Ref:
    """Refers to a column such as `dwell time`, whose name is valid only as a whole expression."""
    if expected not in (None, type):
        raise InputError(f"{name!r} is {type}, not {expected}")
    return Ref(name, type)


def time_column(name: str, settings: ConfigEntry) -> TimeColumn:
    if "unit" in settings and "format" in settings:
        raise InputError("give `unit` for a number or `format` for text, not both")
    return TimeColumn(name, settings.get("unit"), settings.get("format"), settings.get("zone", "UTC"))


class RowScope:
    """Compiles a source's columns, and types the expressions that run on its raw rows.

    Those expressions can use the declared `columns`, and any other field of the raw row. The raw fields that
    they use are collected in `fields`.
    """

    def __init__(self, name: str, entry: ConfigEntry, mistakes: Mistakes) -> None:
        self._entry = entry
        declared = entry.part("columns")
        self.types: Namespace[DataType] = Namespace(
            "column",
            {column: self._row_type(column, declared.part(column).get("type")) for column in declared},
            unread_prefixes=("",) if entry.is_broken("columns") else (),
            within=f"source {name!r}",
        )
        self.fields: dict[str, Field] = {}
        self.columns = self._compile(declared, mistakes)
        if entry.part("explode") and entry.get("kind") == "events":
            self.declare_if_absent(INDEX, INT64)

    def declare_if_absent(self, name: str, type: DataType) -> None:
        if name not in self.types:
            self.types.values[name] = type
            self.columns[name] = SourceColumn(type, path=name)

    def typed(self, text: str, expected: DataType) -> Expr:
        if text in self.types and not text.isidentifier():
            return whole_name(text, self.types[text], expected)
        return self._typed(parse(text), expected, expected)

    def _row_type(self, name: str, type: DataType | None) -> DataType | None:
        """Returns a column's type in a row. An exploded column may be declared as the whole list."""
        return type.element if type and type.kind == "list" and name in self._entry.part("explode") else type

    def _compile(self, declared: ConfigEntry, mistakes: Mistakes) -> dict[str, SourceColumn]:
        columns, computed = {}, {}
        for name in declared:
            column = declared.part(name)
            with mistakes.at(column.place_of("expr")):
                if "expr" in column:
                    computed[name] = _computed_syntax(column)
                else:
                    columns[name] = self._read_column(name, column)

        def needs(name: str) -> list[str]:
            return [other for other in computed[name].names if other in computed and other != name]

        # Sorted, so that the order of the YAML never decides a raw field's name, which is fingerprinted.
        for name in in_dependency_order(sorted(computed), needs, declared.place_of, mistakes):
            with mistakes.at(declared[name].place_of("expr")):
                columns[name] = self._computed_column(name, declared[name], computed[name])
        return {
            name: replace(one, optional=declared[name].get("optional", False))
            for name, one in columns.items()
        }

    def _read_column(self, name: str, column: ConfigEntry) -> SourceColumn:
        type, path = self.types[name], column.get("from", name)
        if path == INDEX and self._entry.part("explode") and type != INT64:
            raise InputError(f"with `explode`, `{INDEX}` is the place in the list, an int64")
        return SourceColumn(type, path, time=self._time_settings(name, path, column))

    def _computed_column(self, name: str, column: ConfigEntry, syntax: Syntax) -> SourceColumn:
        type, time = self.types[name], self._time_settings(name, name, column)
        if name in self._entry.part("explode"):
            fields = dict(self.fields)
            if (expr := self._typed(syntax, None, type, name)).type.kind == "list":
                return SourceColumn(type, expr=expr, time=time)
            self.fields = fields
        if time is None or type != TIMESTAMP:
            return SourceColumn(type, expr=self._typed(syntax, type, type, name))
        expr = self._typed(syntax, None, _written_as(time), name)
        if expr.type not in (TIMESTAMP, STRING, INT64, FLOAT64):
            raise InputError(f"the expression gives {expr.type}, which cannot be a time")
        if expr.type in (INT64, FLOAT64) and not (time.unit or time.format):
            time = replace(time, unit="ms")
        return SourceColumn(type, expr=expr, time=time)

    def _time_settings(self, name: str, path: str, column: ConfigEntry) -> TimeColumn | None:
        """Returns a timestamp column's settings, or else those of the `time` or `arrival` that names it."""
        type, has_settings = self.types[name], any(key in column for key in TIME_SETTINGS)
        if TIMESTAMP not in (type, *type.children):
            if has_settings:
                raise InputError(f"`unit`, `format` and `zone` are for timestamps, and this is {type}")
            return None
        times = (self._entry.part(key) for key in ("time", "arrival"))
        inherited = next((time for time in times if time.get("column") in (name, path)), column)
        return time_column(path, column if has_settings else inherited)

    def _typed(
        self, syntax: Syntax, expected: DataType | None, likely: DataType, computing: str | None = None
    ) -> Expr:
        """Types an expression, and records the raw fields that it uses.

        Raw fields get the types that would make the result `likely`. Within the column that is being
        computed, its own name, `computing`, means the raw field.
        """
        if self.types.unread_prefixes:
            raise AlreadyReported
        known = {name: self.types[name] for name in syntax.names if name in self.types and name != computing}
        raw = {}
        if INDEX in syntax.names and INDEX not in known and self._entry.part("explode"):
            raw[INDEX] = INT64
        raw.update(guess_types(syntax, {**known, **raw}, likely))
        valued = names_with_value_used(syntax.root)
        raw |= {path: BOOL for path in raw if path not in valued}
        expr = check_types(syntax, {**raw, **known}, expected=expected)
        fields = [Field(path, type, path not in valued) for path, type in raw.items() if path not in known]
        return renamed(expr, {field.path: self._name_of(field) for field in fields})

    def _name_of(self, field: Field) -> str:
        """Records a raw field, and returns the name that expressions will use for it.

        That is its path, with its type added if a column or another reading of the field has that name.
        """
        path = field.path
        declared_later = (INDEX, *self._entry.part("id"))
        is_taken = path in self.types or path in declared_later or self.fields.get(path, field) != field
        name = f"{path}:{'any' if field.presence_only else field.type}" if is_taken else path
        self.fields[name] = field
        return name


def _written_as(time: TimeColumn) -> DataType:
    """Returns the type in which a time with these settings is probably written."""
    if time.unit:
        return FLOAT64 if time.unit == "s" else INT64
    return STRING if time.format or time.zone != "UTC" else TIMESTAMP


def _computed_syntax(column: ConfigEntry) -> Syntax:
    if "from" in column:
        raise InputError("a column with `expr` is computed, so it takes no `from`")
    return parse(column["expr"])
