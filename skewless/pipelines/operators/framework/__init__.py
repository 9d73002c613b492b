"""Declares operators, checks their types and runs them.

- Declaring: `registry` has the decorators, and `signatures` parses the types that they are given.
- Type checking: `overloads` builds a typed call, `literals` types constants, and `id_counts` finds how many
  ids an expression can give.
- Running: `scalar_loops` compiles a function of numbers, and `fused_loops` runs many of those in one call.
  `broadcasting` handles one-row operands, and `elementwise` lists.
- Users' additions: `user_functions` and `user_modules` for their own operators, and `vocabularies` for fitted
  ones.
"""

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
from skewless.pipelines.operators.framework.id_counts import id_count
from skewless.pipelines.operators.framework.literals import constant_column, literal, widened
from skewless.pipelines.operators.framework.overloads import call, convert, implementation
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
