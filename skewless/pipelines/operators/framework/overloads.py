"""Chooses the overload of an operator that fits some arguments, and builds the typed call.

>>> from skewless.pipelines.operators.framework.literals import literal
>>> added = call("add", [literal(1), literal(0.5)])
>>> str(added.type), [arg.value for arg in added.args]
('float64', [1.0, 0.5])
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from skewless.errors import SignatureError, suggest
from skewless.pipelines.columns import FLOAT64, INT64, STRING, Column, DataType, list_of
from skewless.pipelines.operators.framework.elementwise import over_elements
from skewless.pipelines.operators.framework.fused_loops import Loop
from skewless.pipelines.operators.framework.literals import widened
from skewless.pipelines.operators.framework.registry import FUSED_PAIRS, OPERATORS, Overload
from skewless.pipelines.operators.framework.signatures import Parameter, widening_cost
from skewless.pipelines.operators.framework.user_modules import find_operator
from skewless.pipelines.specs import Call, Constant, Expr


class Implementation(NamedTuple):
    """A call that is ready to run: a function of columns, and the operands to evaluate and pass to it."""

    name: str
    function: Callable[..., Column]
    operands: list[Expr]


class _Match(NamedTuple):
    """An overload that fits, with the `cost` of its conversions. If `is_lifted`, it runs on each element."""

    overload: Overload
    args: list[Expr]
    types: list[DataType]
    result: DataType
    is_lifted: bool
    cost: int


def call(
    name: str, args: Sequence[Expr], keywords: Mapping[str, Expr] | None = None, own: Overload | None = None
) -> Expr:
    """Builds a typed call, with defaults and conversions written out. Raises `SignatureError` if none fits.

    `own` is the user's operator of that name, if it is not a built-in one.
    """
    match = _best_match(name, args, keywords or {}, own)
    converted = tuple(map(convert, match.args, match.types))
    _prepared(match.overload, converted)
    return Call(name, converted, match.result, match.overload.origin)


def convert(expr: Expr, type: DataType) -> Expr:
    """Converts `expr` to a type that it widens to. Raises `SignatureError` for any other type."""
    if expr.type == type:
        return expr
    if widening_cost(expr.type, type) is None:
        raise SignatureError(f"the expression gives {expr.type}, where {type} is needed")
    if isinstance(expr, Constant):
        return widened(expr, type)
    converted = call("float" if innermost(type) == FLOAT64 else "int", [expr])
    return convert(converted, type)


def implementation(expr: Call) -> Implementation:
    """Returns how to run a typed call, with its `const` arguments already prepared and bound."""
    own = None if expr.origin is None else find_operator(expr.operator, expr.origin)
    match = _best_match(expr.operator, expr.args, {}, own)
    name, function, prepared = expr.operator, match.overload.run, _prepared(match.overload, expr.args)
    parameters = match.overload.signature.parameters_for(len(expr.args))
    operands = [arg for arg, parameter in zip(expr.args, parameters, strict=True) if not parameter.is_const]
    if match.overload.as_text:
        operands = [arg if innermost(arg.type) == STRING else call("str", [arg]) for arg in operands]
    if (
        isinstance(inner := operands[0], Call)
        and not match.is_lifted
        and (name, inner.operator) in FUSED_PAIRS
    ):
        parts = implementation(inner).operands
        if loop := FUSED_PAIRS[name, inner.operator](*(part.type for part in parts), **prepared):
            return Implementation(f"{name} of {inner.operator}", loop, parts)
    if match.overload.as_loop:
        function = cast(Loop, function(*(innermost(operand.type) for operand in operands), **prepared))
    elif prepared:
        function = functools.partial(function, **prepared)
    if match.is_lifted:
        function = functools.partial(over_elements, function, match.overload.handles_null)
    return Implementation(name, function, operands)


def built_in_overload(expr: Expr) -> Overload | None:
    """Returns the overload that `expr` calls, or None if it is not a call of a built-in operator."""
    if not isinstance(expr, Call) or expr.origin:
        return None
    return _best_match(expr.operator, expr.args, {}).overload


def _best_match(
    name: str, args: Sequence[Expr], keywords: Mapping[str, Expr], own: Overload | None = None
) -> _Match:
    """Finds the overload that needs the least conversion. If none fits, it tries them element by element."""
    if not (overloads := [own] if own else OPERATORS.get(name)):
        raise SignatureError(f"unknown function {name!r}{suggest(name, OPERATORS)}")
    for lift in (False, True):
        matches = [found for overload in overloads if (found := _match(overload, args, keywords, lift))]
        if matches:
            return min(matches, key=lambda match: match.cost)
    given = [*(str(arg.type) for arg in args), *(f"{key}={arg.type}" for key, arg in keywords.items())]
    takes = " or ".join(overload.signature.text.split(" -> ")[0] for overload in overloads)
    has_float_key = ": key" in takes and any(innermost(arg.type) == FLOAT64 for arg in args)
    hint = "; a float is no key, so round or bucketize it first" if has_float_key else ""
    raise SignatureError(f"{name} cannot take ({', '.join(given)}); it takes {takes}{hint}")


def _match(
    overload: Overload, positional: Sequence[Expr], keywords: Mapping[str, Expr], lift: bool
) -> _Match | None:
    args = overload.signature.arguments(positional, keywords)
    if args is None or (lift and not overload.is_elementwise):
        return None
    parameters = overload.signature.parameters_for(len(args))
    lifted = [
        lift and not p.is_const and a.type.kind == "list" for p, a in zip(parameters, args, strict=True)
    ]
    given = [arg.type.element if each else arg.type for arg, each in zip(args, lifted, strict=True)]
    wanted, result = overload.signature.solve(given)
    types = [list_of(type) if each else type for type, each in zip(wanted, lifted, strict=True)]
    costs = [cost for cost in map(_cost, parameters, args, types) if cost is not None]
    if len(costs) < len(args) or (lift and result.children):
        return None
    return _Match(overload, args, types, list_of(result) if lift else result, lift, sum(costs))


def _cost(parameter: Parameter, arg: Expr, wanted: DataType) -> int | None:
    rounds_ints = (innermost(arg.type), innermost(wanted)) == (INT64, FLOAT64)
    if rounds_ints and str(innermost(parameter.type)) == "E" and not isinstance(arg, Constant):
        return None
    return widening_cost(arg.type, wanted)


def innermost(type: DataType) -> DataType:
    """Returns the scalar type inside any lists and maps."""
    return innermost(type.element) if type.children else type


def const_arguments(overload: Overload, args: Sequence[Expr]) -> dict[str, Constant]:
    """Returns the `const` arguments by name. Raises `SignatureError` if one is not a literal."""
    constants = {}
    for parameter, arg in zip(overload.signature.parameters, args, strict=False):
        if parameter.is_const:
            if not isinstance(arg, Constant) or arg.value is None:
                raise SignatureError(f"{overload.name}: {parameter.name} must be a literal {arg.type}")
            constants[parameter.name] = arg
    return constants


def _prepared(overload: Overload, args: Sequence[Expr]) -> dict[str, object]:
    prepared = {}
    for name, constant in const_arguments(overload, args).items():
        try:
            prepared[name] = overload.prepare[name](constant) if name in overload.prepare else constant.value
        except SignatureError as error:
            raise SignatureError(f"{overload.name}: {name} {error}") from None
    if overload.check:
        overload.check(**prepared)
    return prepared
