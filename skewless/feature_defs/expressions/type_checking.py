"""Gives a parsed expression its types."""

from collections.abc import Mapping, Sequence

from skewless.errors import SignatureError, suggest
from skewless.feature_defs.expressions.syntax import MAX_DEPTH, TOO_DEEP, Apply, Name, Node, Syntax
from skewless.feature_defs.expressions.time_literals import with_time_literals
from skewless.feature_defs.expressions.user_operators import user_operator
from skewless.pipelines.columns import FLOAT64, INT64, TIMESTAMP, DataType
from skewless.pipelines.operators.framework import call, convert
from skewless.pipelines.specs import Call, Expr, Ref

MAX_CHAINED_DEPTH = 1_000


def check_types(syntax: Syntax, types: Mapping[str, DataType], *, expected: DataType | None = None) -> Expr:
    """Types an expression, given the type of each name, and converts it to `expected` if that is set.

    Raises `SignatureError` for an unknown name, or for types that do not fit each other or `expected`.
    """
    expr = typed_node(syntax.root, types)
    if chained_depth(expr, {}) > MAX_DEPTH:  # Conversions have added levels.
        raise SignatureError(TOO_DEEP)
    if expected is None:
        if not expr.type.is_settled:
            raise SignatureError("None or an empty list or map has no type on its own")
        return expr
    if (expr.type, expected) == (INT64, TIMESTAMP):
        return call("timestamp", [expr])
    if (expr.type, expected) == (FLOAT64, INT64):
        raise SignatureError("the expression gives float64, where int64 is needed; use round() or int()")
    return convert(expr, expected)


def typed_node(node: Node, types: Mapping[str, DataType]) -> Expr:
    if isinstance(node, Apply):
        return typed_call(node, [typed_node(arg, types) for arg in node.args])
    if not isinstance(node, Name):
        return node
    if node.text not in types:
        raise SignatureError(f"unknown name {node.text!r}{suggest(node.text, types)}")
    return Ref(node.text, types[node.text])


def typed_call(node: Apply, args: Sequence[Expr]) -> Expr:
    """Applies the node's operator to arguments that are already typed."""
    args = with_time_literals(node.operator, args)
    positional = len(args) - len(node.keywords)
    keywords = dict(zip(node.keywords, args[positional:], strict=True))
    return call(node.operator, args[:positional], keywords, user_operator(node.operator))


def chained_depth(expr: Expr, depths: Mapping[str, int]) -> int:
    """Returns how deeply `expr` nests, including the `depths` of the features that it uses.

    Raises `SignatureError` if that exceeds the limit.
    """
    depth = 0
    if isinstance(expr, Call):
        depth = 1 + max(chained_depth(arg, depths) for arg in expr.args)
    elif isinstance(expr, Ref) and expr.name in depths:
        depth = 1 + depths[expr.name]
    if depth > MAX_CHAINED_DEPTH:
        raise SignatureError(f"with the features that it uses, it nests more than {MAX_CHAINED_DEPTH:,} deep")
    return depth
