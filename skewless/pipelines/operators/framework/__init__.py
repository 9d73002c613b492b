"""Declares operators, checks their types and runs them."""

from skewless.pipelines.operators.framework.broadcasting import alongside, row_count, row_in, rows_of, span
from skewless.pipelines.operators.framework.fused_loops import CONSTANTS, Formulas, Loop, Term, extent
from skewless.pipelines.operators.framework.literals import constant_column, literal, widened
from skewless.pipelines.operators.framework.overloads import call, convert, id_count, implementation
from skewless.pipelines.operators.framework.registry import (
    OPERATORS,
    Overload,
    looks_across,
    operator,
    scalar_operator,
    shortcut,
)
from skewless.pipelines.operators.framework.scalar_loops import loop_over
from skewless.pipelines.operators.framework.signatures import common_type
from skewless.pipelines.operators.framework.user_modules import (
    find_operator,
    import_operators,
    run_module,
    supplying_operators,
)
from skewless.pipelines.operators.framework.vocabularies import (
    FIRST_KNOWN_ID,
    NULL_ID,
    UNKNOWN_ID,
    encode_vocabulary,
    id_map,
)

__all__ = [
    "CONSTANTS",
    "FIRST_KNOWN_ID",
    "NULL_ID",
    "OPERATORS",
    "UNKNOWN_ID",
    "Formulas",
    "Loop",
    "Overload",
    "Term",
    "alongside",
    "call",
    "common_type",
    "constant_column",
    "convert",
    "encode_vocabulary",
    "extent",
    "find_operator",
    "id_count",
    "id_map",
    "implementation",
    "import_operators",
    "literal",
    "looks_across",
    "loop_over",
    "operator",
    "row_count",
    "row_in",
    "rows_of",
    "run_module",
    "scalar_operator",
    "shortcut",
    "span",
    "supplying_operators",
    "widened",
]
