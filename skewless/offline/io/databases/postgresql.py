"""Reads PostgreSQL.

The driver hands over the types that it does not know as their binary form, `money` in cents and `infinity` as
an overflow. So the query casts such columns to types that mean the same on both sides.
"""

import json
from collections import Counter

import pyarrow as pa

from skewless.errors import missing_extra
from skewless.offline.io.databases.adbc import AdbcDatabase
from skewless.offline.io.databases.interface import ResultColumn

_AS_THEY_ARE = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bytea"}
_TIMES = {"timestamp", "timestamptz", "date"}
_OBJECTS = {"json", "jsonb", "hstore", "record"}
_DECIMALS = {"numeric", "money"}
# A JSON string gives its text without the quotes, and JSON's null is null.
_JSON_TEXT = (
    "CASE json_typeof(to_json({0})) WHEN 'string' THEN to_json({0}) #>> ARRAY[]::text[] "
    "WHEN 'null' THEN NULL ELSE to_json({0})::text END"
)
_CASTS = {
    "numeric": "trim_scale({0})::text",
    "money": "trim_scale({0}::numeric)::text",
    "interval": "to_timestamp(extract(epoch FROM {0})) - to_timestamp(0)",  # Turns months into days.
    "inet": "abbrev({0})",
    **dict.fromkeys(_TIMES, "CASE WHEN isfinite({0}) THEN {0} END"),
    **dict.fromkeys(_AS_THEY_ARE, "{0}"),
}
_COMPOSITE = "C"


class Postgresql(AdbcDatabase):
    has_snapshot = takes_offsets = True

    def columns(self, relation: str) -> list[ResultColumn]:
        every = super().columns(relation)
        # A join may give two columns one name. No query can refer to those, but a source need not use them.
        counts = Counter(column.name for column in every)
        columns = [column for column in every if counts[column.name] == 1]
        # `coalesce` gives a domain's base type, and the join gives one row to take the types from.
        types = ", ".join(f"pg_typeof(coalesce({column.stored}, NULL))::oid" for column in columns)
        described = self.rows_of(
            "SELECT coalesce(element.typname, type.typname)::text, element.oid IS NOT NULL, "
            "coalesce(element.typcategory, type.typcategory)::text "
            f"FROM unnest((SELECT ARRAY[{types}]::oid[] FROM (SELECT) one LEFT JOIN {relation} ON false)) "
            "WITH ORDINALITY found(id, place) JOIN pg_type type ON type.oid = found.id "
            "LEFT JOIN pg_type element ON element.typarray = type.oid ORDER BY place"
        )
        cast = {one.name: _with_cast(one, *type) for one, type in zip(columns, described, strict=True)}
        return [cast.get(column.name, column) for column in every]

    def estimated_rows(self, relation: str, condition: str) -> int:
        """Asks the planner, since counting would read the whole table."""
        sql = f"EXPLAIN (FORMAT JSON) SELECT 1 FROM {relation} WHERE {condition}"
        with self._failing(), self._result(sql, {"adbc.postgresql.use_copy": "false"}) as reader:
            return int(json.loads(reader.read_all()[0][0].as_py())[0]["Plan"]["Plan Rows"])

    def _driver(self) -> dict[str, str]:
        try:
            import adbc_driver_postgresql  # noqa: F401
        except ImportError as error:
            raise missing_extra("sql", error) from None
        return super()._driver()

    def _begin(self) -> None:
        self.rows_of("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self.rows_of("SET LOCAL client_encoding = 'UTF8'")


def _with_cast(column: ResultColumn, type: str, is_array: bool, category: str) -> ResultColumn:
    """For an array, `type` and `category` are those of its elements."""
    if type in _OBJECTS or category == _COMPOSITE:
        cast = _JSON_TEXT
    elif not is_array:
        cast = _CASTS.get(type, "{0}::text")
    elif type in _AS_THEY_ARE:
        cast = "{0}"
    elif type in _CASTS:
        cast = _for_each_element(_CASTS[type])
    else:
        cast = "{0}::text[]"
    # A time filter needs to know what the server compares, and the driver gives some numbers as text.
    if type == "numeric" and not is_array:
        stored_type = pa.float64()
    else:
        stored_type = column.type if type in _AS_THEY_ARE or type in _TIMES else pa.null()
    if type in _DECIMALS:
        with_comma = f"replace({_CASTS[type]}, '.', ',')"
        with_comma = _for_each_element(with_comma) if is_array else with_comma
        column = column._replace(with_decimal_comma=with_comma.format(column.stored))
    return column._replace(type=stored_type, selected=cast.format(column.stored))


def _for_each_element(cast: str) -> str:
    elements = f"SELECT {cast.format('e')} FROM unnest({{0}}) WITH ORDINALITY a(e, n) ORDER BY n"
    return f"CASE WHEN {{0}} IS NOT NULL THEN ARRAY({elements}) END"
