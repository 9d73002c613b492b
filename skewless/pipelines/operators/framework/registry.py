"""Declares operators. One decorated function gives an operator its type check, manual entry and tests.

Functions that are registered under the same name are that operator's overloads.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from skewless.pipelines.columns import Column
from skewless.pipelines.jit import Function, inline
from skewless.pipelines.operators.framework.fused_loops import Loop
from skewless.pipelines.operators.framework.scalar_loops import loop_over
from skewless.pipelines.operators.framework.signatures import Signature
from skewless.pipelines.specs import Origin


@dataclass(frozen=True)
class Overload:
    """One signature of an operator. `operator` explains the fields.

    `function` is as its author wrote it, and `run` is the form that takes and returns columns.
    """

    name: str
    signature: Signature
    function: Callable[..., Any]
    run: Callable[..., Column]
    examples: Mapping[str, object]
    prepare: Mapping[str, Callable[[Any], object]]
    check: Callable[..., None] | None = None
    id_count: Callable[..., int] | None = None
    handles_null: bool = False
    across: bool = False
    as_text: bool = False
    as_loop: bool = False
    origin: Origin | None = None

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def is_elementwise(self) -> bool:
        """Whether it takes and returns scalars, and so can also be applied to each element of a list."""
        operands = [parameter.type for parameter in self.signature.parameters if not parameter.is_const]
        return not self.across and not any(type.children for type in (*operands, self.signature.result))


OPERATORS: dict[str, list[Overload]] = {}
FUSED_PAIRS: dict[tuple[str, str], Callable[..., Loop | None]] = {}


def operator(
    *signatures: str,
    examples: Mapping[str, object],
    name: str | None = None,
    prepare: Mapping[str, Callable[[Any], object]] | None = None,
    check: Callable[..., None] | None = None,
    id_count: Callable[..., int] | None = None,
    handles_null: bool = False,
    across: bool = False,
    as_text: bool = False,
    as_loop: bool = False,
) -> Callable[[Function], Function]:
    """Registers a function of columns as an operator. Each column has one row or the batch's length.

    Args:
        signatures: The types that it takes and returns. A `const` parameter is passed by keyword.
        examples: Expressions and their values, for the manual and the tests.
        name: The operator's name, if it is not the function's.
        prepare: Functions that convert `const` arguments, once. Each gets the `Constant`, raises
            `SignatureError` if that is invalid, and must call no kernel.
        check: Gets all the prepared arguments, and raises `SignatureError` if they do not agree.
        id_count: Marks an id operator. It gets the `const` values and returns the number of ids.
        handles_null: Whether a null input may give something other than null.
        across: Whether it looks across a request's candidates. The function then gets each row's request code
            first, and an example's value is a pair of lists: each candidate's `x`, and the results.
        as_text: Whether the function gets `str` of each operand, computed once for all that need it.
        as_loop: Whether the function is called once, with the operands' types, and returns a `Loop`.
    """

    def register(function: Function) -> Function:
        called = name or function.__name__.strip("_")
        for signature in map(Signature.parse, signatures):
            traits = (prepare or {}, check, id_count, handles_null, across, as_text, as_loop)
            _add(Overload(called, signature, function, function, examples, *traits))
        return function

    return register


def scalar_operator(
    *signatures: str, examples: Mapping[str, object], name: str | None = None
) -> Callable[[Function], Function]:
    """Registers a function of one to four numbers. It is compiled into a loop over columns on first use.

    It may return None for null. It also runs on the arbitrary values of null rows, so it must not raise.
    """

    def register(function: Function) -> Function:
        called = name or function.__name__.strip("_")
        for signature in map(Signature.parse, signatures):
            types = [parameter.type for parameter in signature.parameters]
            run = loop_over(inline(function), types, signature.result)
            _add(Overload(called, signature, function, run, examples, {}))
        return function

    return register


def fuses(outer: str, inner: str) -> Callable[[Function], Function]:
    """Registers one faster `Loop` for `outer(inner(...))` on scalars, where `outer` has no other operand.

    The function gets the types of `inner`'s operands and the `const` arguments of `outer`. It returns the
    loop, or None to have the two operators run separately.
    """

    def register(function: Function) -> Function:
        FUSED_PAIRS[outer, inner] = function
        return function

    return register


def looks_across(operator: str) -> bool:
    """Returns whether the operator's result for one candidate depends on the request's other candidates."""
    return any(overload.across for overload in OPERATORS.get(operator, ()))


def _add(overload: Overload) -> None:
    known = OPERATORS.get(overload.name, [])
    if not overload.doc or not overload.examples:
        raise ValueError(f"the operator {overload.name} needs a docstring and an example")
    if any(other.signature.parameters == overload.signature.parameters for other in known):
        raise ValueError(f"{overload.name}{overload.signature.text} is already registered")
    OPERATORS[overload.name] = [*known, overload]
