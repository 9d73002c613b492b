"""Chooses an operator's overload for given arguments, and builds the typed call."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from skewless.errors import SignatureError, suggest
from skewless.pipelines.columns import FLOAT64, INT64, STRING, Column, DataType, list_of
from skewless.pipelines.operators.framework.elementwise import over_elements
from skewless.pipelines.operators.framework.fused_loops import Loop
from skewless.pipelines.operators.framework.literals import widened
from skewless.pipelines.operators.framework.registry import FUSED_PAIRS, OPERATORS, Overload
from skewless.pipelines.operators.framework.signatures import Parameter, widening_cost
from skewless.pipelines.operators.framework.user_modules import find_operator
from skewless.pipelines.specs import Call, Constant, Expr, Ref

_NULL_ID = -1


class Implementation(NamedTuple):
    """A call as a function of columns, its `const` arguments prepared, and the operands that it takes."""

    name: str
    function: Callable[..., Column]
    operands: list[Expr]


class _Match(NamedTuple):
    overload: Overload
    args: list[Expr]
    types: list[DataType]
    result: DataType
    is_lifted: bool
    cost: int


def call(
    name: str, args: Sequence[Expr], keywords: Mapping[str, Expr] | None = None, own: Overload | None = None
) -> Expr:
    """The operator applied to `args`, with defaults and conversions written out. Raises `SignatureError`.

    `own` is a user's operator of that name.
    """
    match = _best_match(name, args, keywords or {}, own)
    converted = tuple(map(convert, match.args, match.types))
    _prepared(match.overload, converted)
    return Call(name, converted, match.result, match.overload.origin)


def convert(expr: Expr, type: DataType) -> Expr:
    """`expr` as a value of a type that it widens to. Raises `SignatureError` for any other."""
    if expr.type == type:
        return expr
    if widening_cost(expr.type, type) is None:
        raise SignatureError(f"the expression gives {expr.type}, where {type} is needed")
    if isinstance(expr, Constant):
        return widened(expr, type)
    converted = call("float" if _innermost(type) == FLOAT64 else "int", [expr])
    return convert(converted, type)


def implementation(expr: Call) -> Implementation:
    own = None if expr.origin is None else find_operator(expr.operator, expr.origin)
    match = _best_match(expr.operator, expr.args, {}, own)
    name, function, prepared = expr.operator, match.overload.run, _prepared(match.overload, expr.args)
    parameters = match.overload.signature.parameters_for(len(expr.args))
    operands = [arg for arg, parameter in zip(expr.args, parameters, strict=True) if not parameter.is_const]
    if match.overload.as_text:
        operands = [arg if _innermost(arg.type) == STRING else call("str", [arg]) for arg in operands]
    if (
        isinstance(inner := operands[0], Call)
        and not match.is_lifted
        and (name, inner.operator) in FUSED_PAIRS
    ):
        parts = implementation(inner).operands
        if loop := FUSED_PAIRS[name, inner.operator](*(part.type for part in parts), **prepared):
            return Implementation(f"{name} of {inner.operator}", loop, parts)
    if match.overload.as_loop:
        function = cast(Loop, function(*(_innermost(operand.type) for operand in operands), **prepared))
    elif prepared:
        function = functools.partial(function, **prepared)
    if match.is_lifted:
        function = functools.partial(over_elements, function, match.overload.handles_null)
    return Implementation(name, function, operands)


def id_count(expr: Expr, derived: Mapping[str, Expr]) -> int | None:
    """How many ids the expression can give, if each of its values is an id or a literal that fills in."""
    counts, fills = [], [_NULL_ID]
    for origin in _origins(expr, derived):
        if isinstance(origin, Constant):
            values = origin.value if isinstance(origin.value, tuple) else (origin.value,)
            fills += [value for value in values if isinstance(value, int)]
            continue
        overload = _built_in(origin)
        if not isinstance(origin, Call) or overload is None or overload.id_count is None:
            return None
        counts.append(overload.id_count(*(c.value for c in _constants(overload, origin.args).values())))
    return max(*counts, max(fills) + 1) if counts and min(fills) == _NULL_ID else None


def _origins(expr: Expr, derived: Mapping[str, Expr]) -> Iterator[Expr]:
    """Where the values come from, behind names and the operators that only pick or arrange them."""
    waiting, followed = [(expr, "")], set()
    while waiting:
        expr, feature = waiting.pop()
        # Within a feature, its own name means the scene's column.
        if isinstance(expr, Ref) and expr.name in derived and expr.name != feature:
            if expr.name not in followed:
                followed.add(expr.name)
                waiting.append((derived[expr.name], expr.name))
        elif passed := _passed_on(expr):
            waiting += [(arg, feature) for arg in passed]
        else:
            yield expr


def _passed_on(expr: Expr) -> list[Expr]:
    """An operator that takes and gives values of any type cannot compute them: they are its arguments'."""
    overload = _built_in(expr)
    if not isinstance(expr, Call) or overload is None:
        return []
    variable = _innermost(overload.signature.result)
    if str(variable) not in ("S", "T") or any(node.type.kind == "map" for node in (expr, *expr.args)):
        return []
    parameters = overload.signature.parameters_for(len(expr.args))
    return [arg for arg, p in zip(expr.args, parameters, strict=True) if _innermost(p.type) == variable]


def _built_in(expr: Expr) -> Overload | None:
    if not isinstance(expr, Call) or expr.origin:
        return None
    return _best_match(expr.operator, expr.args, {}).overload


def _best_match(
    name: str, args: Sequence[Expr], keywords: Mapping[str, Expr], own: Overload | None = None
) -> _Match:
    """The overload that needs the least conversion; failing all, the same element by element."""
    if not (overloads := [own] if own else OPERATORS.get(name)):
        raise SignatureError(f"unknown function {name!r}{suggest(name, OPERATORS)}")
    for lift in (False, True):
        matches = [found for overload in overloads if (found := _match(overload, args, keywords, lift))]
        if matches:
            return min(matches, key=lambda match: match.cost)
    given = [*(str(arg.type) for arg in args), *(f"{key}={arg.type}" for key, arg in keywords.items())]
    takes = " or ".join(overload.signature.text.split(" -> ")[0] for overload in overloads)
    has_float_key = ": key" in takes and any(_innermost(arg.type) == FLOAT64 for arg in args)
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
    rounds_ints = (_innermost(arg.type), _innermost(wanted)) == (INT64, FLOAT64)
    if rounds_ints and str(_innermost(parameter.type)) == "E" and not isinstance(arg, Constant):
        return None
    return widening_cost(arg.type, wanted)


def _innermost(type: DataType) -> DataType:
    return _innermost(type.element) if type.children else type


def _constants(overload: Overload, args: Sequence[Expr]) -> dict[str, Constant]:
    constants = {}
    for parameter, arg in zip(overload.signature.parameters, args, strict=False):
        if parameter.is_const:
            if not isinstance(arg, Constant) or arg.value is None:
                raise SignatureError(f"{overload.name}: {parameter.name} must be a literal {arg.type}")
            constants[parameter.name] = arg
    return constants


def _prepared(overload: Overload, args: Sequence[Expr]) -> dict[str, object]:
    prepared = {}
    for name, constant in _constants(overload, args).items():
        try:
            prepared[name] = overload.prepare[name](constant) if name in overload.prepare else constant.value
        except SignatureError as error:
            raise SignatureError(f"{overload.name}: {name} {error}") from None
    if overload.check:
        overload.check(**prepared)
    return prepared
