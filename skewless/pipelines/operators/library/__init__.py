"""The built-in operators, with one function for each and one module for each theme.

The manual's reference is generated from here: a module's docstring is a heading, and an operator's docstring
is its entry.
"""

from skewless.pipelines.operators.library import (  # noqa: F401
    across_candidates,
    arithmetic,
    casts,
    comparisons,
    ids,
    list_reductions,
    list_searches,
    lists,
    logic,
    maps,
    maths,
    text,
    text_matching,
    times,
)

__all__: list[str] = []
