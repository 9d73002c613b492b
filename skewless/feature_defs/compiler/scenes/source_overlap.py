"""Decides, from their definitions alone, whether two sources may read the same raw rows.

When in doubt, the answer is that they may. Two sources count as separate only if the definitions prove it.
"""

import operator
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote

from skewless.feature_defs.plan import Location
from skewless.pipelines.columns import FLOAT64, INT64
from skewless.pipelines.intake import loose_name
from skewless.pipelines.specs import Call, Constant, Expr, Ref, Source, conjuncts

_WILDCARD = re.compile(r"[*?]|\[[^]]*]")
_COMPARE = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


class _LiteralTest(NamedTuple):
    """A test that is true if `compare(subject, literal)` holds for any of the literals."""

    subject: Expr
    compare: Callable[[Any, Any], bool]
    literals: tuple[object, ...]


class RowFilter(NamedTuple):
    """The rows of a source, not a union, that pass both its own filter and `where`."""

    leaf: Source
    where: Expr | None = None

    @property
    def conditions(self) -> dict[Expr, Expr]:
        """Maps each condition to the same one over raw fields, in which form two sources can be compared."""
        wheres = (where for where in (self.leaf.where, self.where) if where is not None)
        return {test: _over_raw_fields(self.leaf, test) for where in wheres for test in conjuncts(where)}


def share_data(first: Location, second: Location) -> bool:
    """Returns whether the two have the same topic, or paths that may lead to the same file."""
    if first.topic is not None and first.topic == second.topic:
        return True
    return any(
        _may_meet(_path_parts(one), _path_parts(other)) for one in first.paths for other in second.paths
    )


def exclude_each_other(first: RowFilter, second: RowFilter) -> bool:
    """Returns whether no row can pass both filters, as with `kind == "show"` and `kind == "click"`."""
    by_subject: dict[Expr, list[Expr]] = defaultdict(list)
    for condition in (*first.conditions.values(), *second.conditions.values()):
        if len(subjects := {comparison.subject for comparison in _comparisons(condition)}) == 1:
            by_subject[subjects.pop()].append(condition)
    return any(
        not any(all(_holds(test, value) for test in tests) for value in _values_to_try(tests))
        for tests in by_subject.values()
    )


def _path_parts(path: str) -> list[str]:
    """Splits a path into its folders and its name, after following links."""
    path = unquote(path.removeprefix("file://")) if path.startswith("file://") else path
    return (path if "://" in path else os.path.realpath(path)).rstrip("/").split("/")


def _may_meet(first: Sequence[str], second: Sequence[str]) -> bool:
    """Returns whether two paths may name one file. A shorter path is a folder that may hold the longer."""
    for one, other in zip(first, second, strict=False):
        if "**" in (one, other):
            return _may_end_alike(first[-1], second[-1])
        if not _may_match(one, other):
            return False
    return True


def _may_end_alike(one: str, other: str) -> bool:
    """Compares the last parts of paths that have `**`. A name with no dot may be a folder, so it matches."""
    return "." not in one or "." not in other or _may_match(one, other)


def _may_match(one: str, other: str) -> bool:
    """Returns whether some name may fit both. Two patterns are compared only by their starts and ends."""
    if not (_WILDCARD.search(one) and _WILDCARD.search(other)):
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    (start, *_, end), (other_start, *_, other_end) = _WILDCARD.split(one), _WILDCARD.split(other)
    starts_alike = start.startswith(other_start) or other_start.startswith(start)
    return starts_alike and (end.endswith(other_end) or other_end.endswith(end))


def _over_raw_fields(leaf: Source, expr: Expr) -> Expr:
    """Rewrites an expression to refer to raw fields.

    A computed column is replaced by its fingerprint, which two sources share only if they define it alike.
    """
    if isinstance(expr, Call):
        return Call(expr.operator, tuple(_over_raw_fields(leaf, arg) for arg in expr.args), expr.type)
    if not isinstance(expr, Ref):
        return expr
    path = (leaf.fields.get(expr.name) or leaf.columns[expr.name]).path
    type = FLOAT64 if expr.type == INT64 else expr.type  # A field is the same number, read as either.
    return Ref(leaf.column_fingerprints[expr.name] if path is None else loose_name(path), type)


def _comparisons(test: Expr) -> list[_LiteralTest]:
    """Splits a test into comparisons. A part that does not compare with literals counts as `part == True`."""
    match test:
        case Call("and" | "or" | "not", args):
            return [comparison for arg in args for comparison in _comparisons(arg)]
        case Call("equal" | "not_equal" as name, (subject, Constant(value)) | (Constant(value), subject)):
            return [_LiteralTest(subject, _COMPARE[name], (value,))]
        case Call(name, (subject, Constant(int() | float() as value))) if name in _COMPARE:
            return [_LiteralTest(subject, _COMPARE[name], (value,))]
        case Call("contains", (Constant(tuple() as values, type), subject)) if type.kind == "list":
            return [_LiteralTest(subject, operator.eq, values)]
    return [_LiteralTest(test, operator.eq, (True,))]


def _values_to_try(tests: Sequence[Expr]) -> set[object]:
    """Returns one value from each range that the tests can tell apart."""
    named = {value for test in tests for comparison in _comparisons(test) for value in comparison.literals}
    numbers = sorted({Fraction(value) for value in named if isinstance(value, int | float)})
    if not numbers:
        return {*named, object()}
    return {*numbers, numbers[0] - 1, numbers[-1] + 1, *((low + high) / 2 for low, high in pairwise(numbers))}


def _holds(test: Expr, value: object) -> bool:
    """Evaluates a test that has a single subject, given that subject's value."""
    match test:
        case Call("and", args):
            return all(_holds(arg, value) for arg in args)
        case Call("or", args):
            return any(_holds(arg, value) for arg in args)
        case Call("not", (arg,)):
            return not _holds(arg, value)
    (comparison,) = _comparisons(test)
    return any(comparison.compare(value, literal) for literal in comparison.literals)
