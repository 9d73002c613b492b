"""Lists every key of the definitions. `FILE`, at the end, describes a whole file.

The parser, the check for unknown keys, the editors' JSON Schema and a test of the manual all follow this.
"""

from typing import get_args

from skewless.feature_defs.parsing.schema import scalars
from skewless.feature_defs.parsing.schema.database_keys import DATABASE_KEYS
from skewless.feature_defs.parsing.schema.scalars import (
    COLUMN,
    DURATION,
    EXPRESSION,
    LENGTH,
    NAME,
    SHARE,
    TEXT,
    TYPE,
    choice,
)
from skewless.feature_defs.parsing.schema.tolerances import (
    FEATURE_CHECK_KEYS,
    SCENE_CHECK_KEYS,
    SOURCE_CHECK_KEYS,
)
from skewless.feature_defs.parsing.schema.value_kinds import (
    ListOf,
    MapOf,
    OneOf,
    OneOrMany,
    Pairs,
    Record,
    ValueKind,
)
from skewless.pipelines.aggregation.aggregates import AGGREGATES
from skewless.pipelines.specs import Stage, TimeUnit

_ABOUT: dict[str, ValueKind] = {
    "owner": TEXT,
    "description": TEXT,
    "tags": ListOf(TEXT),
    "deprecated": scalars.NOTICE,
}
_KIND = choice("kind", ("events", "table", "snapshots", "changelog"))
_STAGE = choice("stage", get_args(Stage))
_KEY = Pairs(COLUMN, COLUMN)
_TYPES = MapOf(COLUMN, TYPE)

TIME_SETTINGS: dict[str, ValueKind] = {
    "unit": choice("unit", get_args(TimeUnit)),
    "format": scalars.TIME_FORMAT,
    "zone": scalars.ZONE,
}
FILE_SETTINGS: dict[str, ValueKind] = {
    "format": scalars.FILE_FORMAT,
    "encoding": scalars.ENCODING,
    "delimiter": scalars.DELIMITER,
    "escape": scalars.ESCAPE,
    "header": scalars.FLAG,
    "names": ListOf(COLUMN, may_be_empty=False),
    "decimal": choice("decimal mark", (".", ",")),
    "max_bad_rows": SHARE,
    "max_shrink": SHARE,
    "silence": choice("meaning of silence", ("suspect", "normal")),
}
_TABLE_KEYS: dict[str, ValueKind] = {
    "table": TEXT,
    "catalog": scalars.CATALOG,
    "version": TEXT,
    "as_of": scalars.INSTANT,
}
_OPTION_KINDS: dict[str, ValueKind] = {
    "count": scalars.COUNT,
    "duration": LENGTH,
    "shares": ListOf(SHARE, may_be_empty=False),
}
AGGREGATE_OPTIONS = {
    name: _OPTION_KINDS[option.kind]
    for aggregate in AGGREGATES.values()
    for name, option in aggregate.options.items()
}

_TIME = Record("a time", {"column": COLUMN, **TIME_SETTINGS}, required=("column",), short="column")
_TOPIC = Record("a topic", {"name": TEXT, "decoder": scalars.FUNCTION}, required=("name",), short="name")
_COLUMN = Record(
    "a column",
    {"type": TYPE, "from": COLUMN, "expr": EXPRESSION, "optional": scalars.FLAG, **TIME_SETTINGS},
    required=("type",),
    short="type",
)
_SOURCE = Record(
    "a source",
    {
        "kind": _KIND,
        "columns": MapOf(COLUMN, _COLUMN),
        "time": _TIME,
        "arrival": _TIME,
        "delay": DURATION,
        "id": ListOf(COLUMN),
        "dedupe_for": LENGTH,
        "where": EXPRESSION,
        "explode": ListOf(COLUMN),
        "deleted": EXPRESSION,
        "path": ListOf(scalars.PATH),
        **_TABLE_KEYS,
        **DATABASE_KEYS,
        "topic": _TOPIC,
        **FILE_SETTINGS,
        **SOURCE_CHECK_KEYS,
        **_ABOUT,
    },
    required=("kind",),
)
_UNION = Record("a union", {"union": ListOf(NAME, may_be_empty=False), "kind": _KIND, **_ABOUT}, ("union",))

_AGGREGATE = Record(
    "an aggregate",
    {
        "agg": choice("aggregate", AGGREGATES),
        "windows": ListOf(scalars.WINDOW, may_be_empty=False),
        "of": OneOrMany(EXPRESSION, Pairs(NAME, EXPRESSION)),
        "where": EXPRESSION,
        "by": EXPRESSION,
        "step": scalars.STEP,
        "age": scalars.FLAG,
        "cap": scalars.COUNT,
        **AGGREGATE_OPTIONS,
        **FEATURE_CHECK_KEYS,
        **_ABOUT,
    },
    required=("agg", "windows"),
)
_LOOKUP = Record("a table lookup", {"column": COLUMN, **FEATURE_CHECK_KEYS, **_ABOUT}, required=("column",))
_GROUP = Record(
    "a group",
    {
        "source": NAME,
        "key": _KEY,
        "features": MapOf(NAME, OneOf((_AGGREGATE, _LOOKUP))),
        "ttl": LENGTH,
        "stage": _STAGE,
        **FEATURE_CHECK_KEYS,
        **_ABOUT,
    },
    required=("source", "key", "features"),
)
_USE = Record(
    "a group with `use`",
    {
        "use": NAME,
        "prefix": NAME,
        "key": _KEY,
        "features": ListOf(NAME),
        "stage": _STAGE,
        **FEATURE_CHECK_KEYS,
        **_ABOUT,
    },
    required=("use", "prefix"),
)

_DERIVED = Record(
    "a derived feature",
    {"expr": EXPRESSION, **FEATURE_CHECK_KEYS, **_ABOUT},
    required=("expr",),
    short="expr",
)

_IMPRESSIONS = Record(
    "`impressions`",
    {"source": NAME, "within": LENGTH, "early": DURATION, "keep": ListOf(COLUMN), "request_time": COLUMN},
    required=("source", "within"),
)
_EVENT_LABEL = Record(
    "a label",
    {
        "source": NAME,
        "within": LENGTH,
        "early": DURATION,
        "match": ListOf(COLUMN, may_be_empty=False),
        "after": NAME,
        "where": EXPRESSION,
        "agg": choice("aggregate", AGGREGATES),
        "of": EXPRESSION,
    },
    required=("source", "within"),
)
_COLUMN_LABEL = Record("a label with no `source`", {"of": EXPRESSION}, required=("of",))
_NEGATIVES = Record("`negatives`", {"label": NAME, "rate": scalars.RATE}, required=("label", "rate"))
_SCENE = Record(
    "a scene",
    {
        "request": _TYPES,
        "candidate": _TYPES,
        "key": ListOf(COLUMN),
        "features": ListOf(COLUMN),
        "win": _TYPES,
        "impressions": _IMPRESSIONS,
        "labels": MapOf(NAME, OneOf((_EVENT_LABEL, _COLUMN_LABEL))),
        "negatives": _NEGATIVES,
        "audit": SHARE,
        "model": scalars.PATH,
        "when_unavailable": scalars.choice("answer", ("fail", "empty")),
        **SCENE_CHECK_KEYS,
        **_ABOUT,
    },
    required=("features",),
)
_FITTED = Record(
    "a fitted transform",
    {
        "fit": choice("fit", ("vocabulary", "quantiles", "scale")),
        "source": NAME,
        "scene": NAME,
        "of": EXPRESSION,
        "where": EXPRESSION,
        "min_count": scalars.COUNT,
        "max_size": scalars.COUNT,
        "buckets": scalars.COUNT,
    },
    required=("fit", "of"),
)

SECTIONS: dict[str, ValueKind] = {
    "sources": MapOf(NAME, OneOf((_UNION, _SOURCE))),
    "groups": MapOf(NAME, OneOf((_USE, _GROUP))),
    "features": MapOf(NAME, _DERIVED),
    "scenes": MapOf(NAME, _SCENE),
    "fitted": MapOf(NAME, _FITTED),
    "operators": ListOf(scalars.MODULE),
}
FILE = Record("a definitions file", {"version": scalars.VERSION, **SECTIONS})
