"""Typed columns, and how to hash, group, sort and pack their rows.

Start with `datatypes` and `column`; `arrow` converts to and from Arrow. `hashing`, `grouping`, `ordering` and
`row_pairing` are the building blocks of group-bys and joins. `exact` adds numbers without rounding. `packing`
turns rows into bytes, with its kernels in `packed_rows` and `packed_runs`.
"""

from skewless.pipelines.columns import datatypes, exact
from skewless.pipelines.columns.arrow import (
    arrow_type,
    declared_type,
    from_arrow,
    from_table,
    is_declared,
    to_arrow,
    to_table,
)
from skewless.pipelines.columns.column import (
    NO_BYTES,
    NO_INTS,
    Column,
    all_true,
    concat_buffers,
    element_rows,
    offsets_of,
    owner_rows,
)
from skewless.pipelines.columns.datatypes import (
    BOOL,
    BYTES,
    FLOAT64,
    INT64,
    INT64_MAX,
    INT64_MIN,
    KEY_TYPES,
    NULL,
    SCALAR_TYPES,
    STRING,
    TIMESTAMP,
    DataType,
    TypeKind,
    list_of,
    map_of,
    struct_of,
)
from skewless.pipelines.columns.grouping import first_rows, group_codes, group_rows, key_columns, match_codes
from skewless.pipelines.columns.hashing import hash_text, uniform_share, xxh64
from skewless.pipelines.columns.ordering import (
    from_order_words,
    is_sorted,
    order_words,
    ranked,
    sort_order,
    stable_order,
)
from skewless.pipelines.columns.packing import Packer, append_to_rows, join_bytes, pack, split_bytes
from skewless.pipelines.columns.row_pairing import matched_pairs, matching_rows, unmatched_rows
from skewless.pipelines.columns.version_order import as_version

__all__ = [
    "BOOL",
    "BYTES",
    "FLOAT64",
    "INT64",
    "INT64_MAX",
    "INT64_MIN",
    "KEY_TYPES",
    "NO_BYTES",
    "NO_INTS",
    "NULL",
    "SCALAR_TYPES",
    "STRING",
    "TIMESTAMP",
    "Column",
    "DataType",
    "Packer",
    "TypeKind",
    "all_true",
    "append_to_rows",
    "arrow_type",
    "as_version",
    "concat_buffers",
    "datatypes",
    "declared_type",
    "element_rows",
    "exact",
    "first_rows",
    "from_arrow",
    "from_order_words",
    "from_table",
    "group_codes",
    "group_rows",
    "hash_text",
    "is_declared",
    "is_sorted",
    "join_bytes",
    "key_columns",
    "list_of",
    "map_of",
    "match_codes",
    "matched_pairs",
    "matching_rows",
    "offsets_of",
    "order_words",
    "owner_rows",
    "pack",
    "ranked",
    "sort_order",
    "split_bytes",
    "stable_order",
    "struct_of",
    "to_arrow",
    "to_table",
    "uniform_share",
    "unmatched_rows",
    "xxh64",
]
