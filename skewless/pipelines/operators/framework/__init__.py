"""Declares operators, checks their types and runs them."""

from skewless.pipelines.operators.framework.broadcasting import (
    bounds_in,
    broadcast_lists,
    row_count,
    row_in,
    rows_of,
)
from skewless.pipelines.operators.framework.fused_loops import (
    CONSTANTS,
    FusedLoops,
    Loop,
    LoopCall,
    text_bounds,
)
from skewless.pipelines.operators.framework.literals import constant_column, literal, widened
from skewless.pipelines.operators.framework.overloads import call, convert, id_count, implementation
from skewless.pipelines.operators.framework.registry import (
    OPERATORS,
    Overload,
    fuses,
    looks_across,
    operator,
    scalar_operator,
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
    "FusedLoops",
    "Loop",
    "LoopCall",
    "Overload",
    "bounds_in",
    "broadcast_lists",
    "call",
    "common_type",
    "constant_column",
    "convert",
    "encode_vocabulary",
    "find_operator",
    "fuses",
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
    "supplying_operators",
    "text_bounds",
    "widened",
]
