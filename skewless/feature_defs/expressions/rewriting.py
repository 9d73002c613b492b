"""Rewrites of typed expressions."""

from collections.abc import Mapping
from dataclasses import replace

from skewless.pipelines.operators.framework import looks_across
from skewless.pipelines.specs import Call, Expr, Ref, fingerprint


def renamed(expr: Expr, names: Mapping[str, str]) -> Expr:
    if isinstance(expr, Ref):
        return Ref(names.get(expr.name, expr.name), expr.type)
    if isinstance(expr, Call):
        return replace(expr, args=tuple(renamed(arg, names) for arg in expr.args))
    return expr


def is_across(expr: Expr) -> bool:
    """Whether the outermost operator looks across a request's candidates."""
    return isinstance(expr, Call) and looks_across(expr.operator)


def with_across_hoisted(name: str, expr: Expr) -> dict[str, Expr]:
    """The feature, after a hidden one for each inner operator that looks across candidates.

    Such a result cannot be recomputed from the winners, so it needs a name to be logged under.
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
