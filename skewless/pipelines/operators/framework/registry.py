"""How to add an operator: one decorated function, from which come its type check, manual entry and tests.

Functions registered under one name are that operator's overloads.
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
    """One signature of an operator. `function` is as its author wrote it; `run` takes and gives columns."""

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
        """Whether it takes and gives scalars, and so also applies to each element of a list."""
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
    """Register a function of columns. Each has one row or the batch's length, and so has the result.

    - `examples` maps expressions to their values.
    - A `const` parameter is passed by keyword. One named in `prepare` first goes through that
      function, once. It gets the `Constant`, raises `SignatureError` for a bad one, and must call no kernel.
    - `check` gets the prepared arguments together, and raises `SignatureError` if they do not agree.
    - `id_count` marks an id feature: it gets the `const` arguments' values and gives how many ids there are.
    - `handles_null` says that a null input need not give null.
    - With `across`, a first argument has each row's request, as a column of codes, and an example's value
      is a pair of lists: `x` for each candidate, and the results.
    - With `as_text`, the function gets `str` of each operand, which is written once for all that read it.
    - With `as_loop`, it gets the operands' types in their place, once, and gives the `Loop` to run on them.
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
    """Register a function of one to four numbers, compiled into a loop over columns on its first use.

    It may return None for null. It also runs on the meaningless words of null rows, so it must not raise.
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
    """Register one `Loop` for `outer(inner(...))` on scalars, where `outer` has that one operand.

    The function gets the types of `inner`'s operands and the `const` arguments of `outer`. It may give None.
    """

    def register(function: Function) -> Function:
        FUSED_PAIRS[outer, inner] = function
        return function

    return register


def looks_across(operator: str) -> bool:
    """Whether the operator's result for one candidate depends on the request's other candidates."""
    return any(overload.across for overload in OPERATORS.get(operator, ()))


def _add(overload: Overload) -> None:
    known = OPERATORS.get(overload.name, [])
    if not overload.doc or not overload.examples:
        raise ValueError(f"the operator {overload.name} needs a docstring and an example")
    if any(other.signature.parameters == overload.signature.parameters for other in known):
        raise ValueError(f"{overload.name}{overload.signature.text} is already registered")
    OPERATORS[overload.name] = [*known, overload]
