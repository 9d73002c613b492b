"""The operators of expressions. Importing a theme registers its operators; `registry` says how to add one."""

from skewless.pipelines.operators import (  # noqa: F401
    across,
    arithmetic,
    casts,
    comparisons,
    ids,
    lists,
    logic,
    maps,
    matching,
    maths,
    reductions,
    searches,
    text,
    times,
)
from skewless.pipelines.operators.calls import call, convert, id_count
from skewless.pipelines.operators.registry import OPERATORS, looks_across, operator, scalar_operator

__all__ = ["OPERATORS", "call", "convert", "id_count", "looks_across", "operator", "scalar_operator"]
