"""Parses and types the expressions in definitions. They have Python's syntax, but Python never runs them.

1. `syntax` parses text into an untyped tree.
2. `type_inference` guesses types for the raw fields that a source does not declare.
3. `type_checking` makes the typed tree, with help from `user_operators` and `time_literals`.
4. `rewriting` renames and splits typed trees, and `printing` turns them back into text.

>>> from skewless.pipelines.columns import INT64
>>> expr = check_types(parse("clicks / (shows + 20)"), {"clicks": INT64, "shows": INT64})
>>> to_text(expr), str(expr.type)
('float(clicks) / float(shows + 20)', 'float64')
"""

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
