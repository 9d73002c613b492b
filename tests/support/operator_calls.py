"""Calls of every registered operator, derived from its signatures and examples alone."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from skewless.feature_defs.expressions.syntax import parse
from skewless.feature_defs.expressions.type_checking import check_types
from skewless.pipelines.columns.datatypes import INT64, STRING, DataType, list_of, map_of
from skewless.pipelines.operators.framework.overloads import call
from skewless.pipelines.operators.framework.registry import OPERATORS, Overload
from skewless.pipelines.operators.framework.signatures import VARIABLES
from skewless.pipelines.specs.expressions import Call, Constant, Expr, Ref, walk

OVERLOADS = [overload for overloads in OPERATORS.values() for overload in overloads]


def calls_of(overload: Overload) -> Iterator[Call]:
    """One for each choice of types, over columns named a0, a1, ...; and over lists, if it applies to them.

    Its `const` arguments are those of its examples.
    """
    parameters = overload.signature.parameters
    parameters += parameters[-1:] * 2 * parameters[-1].repeats
    variables = sorted({name for parameter in parameters for name in _variables(parameter.type)})
    choices = [VARIABLES[name] for name in variables]
    for types, example in itertools.product(itertools.product(*choices), _example_arguments(overload)):
        bound = dict(zip(variables, types, strict=True))
        args = [Ref(f"a{place}", _bound(p.type, bound)) for place, p in enumerate(parameters)]
        fixed = {place: example[place] for place, p in enumerate(parameters) if p.is_const}
        if all(args[place].type == constant.type for place, constant in fixed.items()):
            yield from _shapes(overload, [fixed.get(place, arg) for place, arg in enumerate(args)])
    if overload.signature.result.kind == "T" and not any(p.type.children for p in parameters):
        for type in (list_of(STRING), map_of(STRING, INT64)):
            yield call(
                overload.name, [Ref(f"a{i}", _bound(p.type, {"T": type})) for i, p in enumerate(parameters)]
            )


def over_new_columns(expr: Expr, types: dict[str, DataType]) -> Expr:
    """The expression with a column of its own, added to `types`, in place of each name."""
    if isinstance(expr, Call):
        return replace(expr, args=tuple(over_new_columns(arg, types) for arg in expr.args))
    if isinstance(expr, Ref):
        expr = Ref(f"c{len(types)}", expr.type)
        types[expr.name] = expr.type
    return expr


def _shapes(overload: Overload, args: list[Expr]) -> Iterator[Call]:
    yield call(overload.name, args)
    if overload.is_elementwise:
        for lists in ({0}, {len(args) - 1}, range(len(args))):
            lifted = [
                Ref(arg.name, list_of(arg.type)) if place in lists and isinstance(arg, Ref) else arg
                for place, arg in enumerate(args)
            ]
            yield call(overload.name, lifted)


def _example_arguments(overload: Overload) -> list[tuple[Expr, ...]]:
    if not any(parameter.is_const for parameter in overload.signature.parameters):
        return [()]
    nodes = (node for text in overload.examples for node in walk(check_types(parse(text), {"x": INT64})))
    found = [node.args for node in nodes if isinstance(node, Call) and node.operator == overload.name]
    return [tuple(arg if isinstance(arg, Constant) else None for arg in args) for args in found]


def _variables(type: DataType) -> Iterator[str]:
    if type.kind in VARIABLES:
        yield type.kind
    for child in type.children:
        yield from _variables(child)


def _bound(type: DataType, bound: dict[str, DataType]) -> DataType:
    return bound.get(type.kind) or DataType(type.kind, tuple(_bound(child, bound) for child in type.children))
