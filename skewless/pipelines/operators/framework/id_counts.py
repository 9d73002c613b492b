"""Works out whether an expression gives ids, and how many, so that a model can size its embedding table."""

from collections.abc import Iterator, Mapping

from skewless.pipelines.operators.framework.overloads import built_in_overload, const_arguments, innermost
from skewless.pipelines.specs import Call, Constant, Expr, Ref

_NULL_ID = -1


def id_count(expr: Expr, derived: Mapping[str, Expr]) -> int | None:
    """Returns the number of ids that the expression can give, or None if it is not an id feature.

    Each of its values must come from an id operator, such as `hash`, or be a literal that fills in for one,
    as in `coalesce(hash(x, 10), 10)`.
    """
    counts, fills = [], [_NULL_ID]
    for origin in _origins(expr, derived):
        if isinstance(origin, Constant):
            values = origin.value if isinstance(origin.value, tuple) else (origin.value,)
            fills += [value for value in values if isinstance(value, int)]
            continue
        overload = built_in_overload(origin)
        if not isinstance(origin, Call) or overload is None or overload.id_count is None:
            return None
        counts.append(overload.id_count(*(c.value for c in const_arguments(overload, origin.args).values())))
    return max(*counts, max(fills) + 1) if counts and min(fills) == _NULL_ID else None


def _origins(expr: Expr, derived: Mapping[str, Expr]) -> Iterator[Expr]:
    """Yields the expressions that produce the values, looking through names and through `_passed_on`."""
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
    """Returns the arguments whose values an operator only picks or rearranges, as `coalesce` does.

    Such an operator is known by its signature: one that takes and returns any type cannot compute values.
    """
    overload = built_in_overload(expr)
    if not isinstance(expr, Call) or overload is None:
        return []
    variable = innermost(overload.signature.result)
    if str(variable) not in ("S", "T") or any(node.type.kind == "map" for node in (expr, *expr.args)):
        return []
    parameters = overload.signature.parameters_for(len(expr.args))
    return [arg for arg, p in zip(expr.args, parameters, strict=True) if innermost(p.type) == variable]
