"""The schema of the definitions: every key, and the kind of value that it takes.

`keys` lists them, with those for `check` and `monitor` in `tolerances`. It is built from the containers in
`value_kinds` and the values in `scalars`. `editor_schema` translates it to JSON Schema.
"""

from skewless.feature_defs.parsing.schema.database_keys import FROM_ENVIRONMENT, SECRET_NAME, database_file
from skewless.feature_defs.parsing.schema.editor_schema import json_schema
from skewless.feature_defs.parsing.schema.keys import (
    AGGREGATE_OPTIONS,
    FILE,
    FILE_SETTINGS,
    SECTIONS,
    TIME_SETTINGS,
)
from skewless.feature_defs.parsing.schema.scalars import NAME, SHARE, TEXT, TYPE, number
from skewless.feature_defs.parsing.schema.tolerances import ANY_CAUSE, CAUSES, Cause, Standards, tolerances_of
from skewless.feature_defs.parsing.schema.value_kinds import MapOf, MappingList, Record

__all__ = [
    "AGGREGATE_OPTIONS",
    "ANY_CAUSE",
    "CAUSES",
    "FILE",
    "FILE_SETTINGS",
    "FROM_ENVIRONMENT",
    "NAME",
    "SECRET_NAME",
    "SECTIONS",
    "SHARE",
    "TEXT",
    "TIME_SETTINGS",
    "TYPE",
    "Cause",
    "MapOf",
    "MappingList",
    "Record",
    "Standards",
    "database_file",
    "json_schema",
    "number",
    "tolerances_of",
]
