"""Expressions in definitions: Python's syntax, parsed and typed but never executed."""

from skewless.feature_defs.expressions.printing import to_text
from skewless.feature_defs.expressions.rewriting import is_across, renamed, with_across_hoisted
from skewless.feature_defs.expressions.syntax import Apply, Name, Node, Syntax, parse
from skewless.feature_defs.expressions.type_checking import chained_depth, check_types
from skewless.feature_defs.expressions.type_inference import guess_types, names_with_value_used
from skewless.feature_defs.expressions.user_operators import project_operators, user_operator

__all__ = [
    "Apply",
    "Name",
    "Node",
    "Syntax",
    "chained_depth",
    "check_types",
    "guess_types",
    "is_across",
    "names_with_value_used",
    "parse",
    "project_operators",
    "renamed",
    "to_text",
    "user_operator",
    "with_across_hoisted",
]
