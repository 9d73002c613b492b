"""Expressions in definitions: Python's syntax, parsed and typed but never executed."""

from skewless.feature_defs.expressions.checking import chained_depth, typed
from skewless.feature_defs.expressions.guessing import guess_types, names_with_value_used
from skewless.feature_defs.expressions.printing import to_text
from skewless.feature_defs.expressions.syntax import Syntax, parse

__all__ = ["Syntax", "chained_depth", "guess_types", "names_with_value_used", "parse", "to_text", "typed"]
