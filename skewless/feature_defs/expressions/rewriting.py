"""Rewrites typed expressions."""

from collections.abc import Mapping
from dataclasses import replace

from skewless.pipelines.operators.framework import looks_across
from skewless.pipelines.specs import Call, Expr, Ref, fingerprint


def renamed(expr: Expr, names: Mapping[str, str]) -> Expr:
    """Returns the expression with its references renamed. Names that are not in `names` stay."""
    if isinstance(expr, Ref):
        return Ref(names.get(expr.name, expr.name), expr.type)
    if isinstance(expr, Call):
        return replace(expr, args=tuple(renamed(arg, names) for arg in expr.args))
    return expr


def is_across(expr: Expr) -> bool:
    """Returns whether the outermost operator looks across a request's candidates."""
    return isinstance(expr, Call) and looks_across(expr.operator)


def with_across_hoisted(name: str, expr: Expr) -> dict[str, Expr]:
    """Moves each inner call that looks across candidates into a hidden feature of its own.

    Returns the hidden features, followed by the rewritten feature `name`. The result of such a call cannot be
    recomputed from the winners alone, so it needs a name to be logged under.
    """
    features: dict[str, Expr] = {}

    def hoisted(node: Expr) -> Expr:
        if not isinstance(node, Call):
            return node
        call = replace(node, args=tuple(map(hoisted, node.args)))
        if node is expr or not is_across(call):
            return call
        hidden = f"_{call.operator}_{fingerprint(call)}"
        features[hidden] = call
        return Ref(hidden, call.type)

    features[name] = hoisted(expr)
    return features
