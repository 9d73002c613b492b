"""Whether two sources may read the same raw rows, judged from their definitions alone.

Each answer errs toward "they may": only what the definitions prove keeps two sources apart.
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
    """True if `compare(subject, literal)` holds for any of the literals."""

    subject: Expr
    compare: Callable[[Any, Any], bool]
    literals: tuple[object, ...]


class RowFilter(NamedTuple):
    """The rows of a source that is not a union, for which `where` holds as well as the source's own."""

    leaf: Source
    where: Expr | None = None

    @property
    def conditions(self) -> dict[Expr, Expr]:
        """Each condition as written, and the same over raw fields, so that two sources can be compared."""
        wheres = (where for where in (self.leaf.where, self.where) if where is not None)
        return {test: _over_raw_fields(self.leaf, test) for where in wheres for test in conjuncts(where)}


def share_data(first: Location, second: Location) -> bool:
    """Whether the two have one topic, or paths that may lead to one file."""
    if first.topic is not None and first.topic == second.topic:
        return True
    return any(_may_meet(_steps(one), _steps(other)) for one in first.paths for other in second.paths)


def exclude_each_other(first: RowFilter, second: RowFilter) -> bool:
    """Whether no row can pass both filters, as with `kind == "show"` and `kind in ["click", "buy"]`."""
    by_subject: dict[Expr, list[Expr]] = defaultdict(list)
    for condition in (*first.conditions.values(), *second.conditions.values()):
        if len(subjects := {comparison.subject for comparison in _comparisons(condition)}) == 1:
            by_subject[subjects.pop()].append(condition)
    return any(
        not any(all(_holds(test, value) for test in tests) for value in _values_to_try(tests))
        for tests in by_subject.values()
    )


def _steps(path: str) -> list[str]:
    """The path's folders and name, with links followed."""
    path = unquote(path.removeprefix("file://")) if path.startswith("file://") else path
    return (path if "://" in path else os.path.realpath(path)).rstrip("/").split("/")


def _may_meet(first: Sequence[str], second: Sequence[str]) -> bool:
    """A path that ends early is a folder, and holds whatever the other goes on to name."""
    for one, other in zip(first, second, strict=False):
        if "**" in (one, other):
            return _may_end_alike(first[-1], second[-1])
        if not _may_match(one, other):
            return False
    return True


def _may_end_alike(one: str, other: str) -> bool:
    """Below `**`, only file names can tell two paths apart. A name with no dot may be a folder's."""
    return "." not in one or "." not in other or _may_match(one, other)


def _may_match(one: str, other: str) -> bool:
    """Whether one name may fit both. Two patterns are told apart by how they start and end."""
    if not (_WILDCARD.search(one) and _WILDCARD.search(other)):
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    (start, *_, end), (other_start, *_, other_end) = _WILDCARD.split(one), _WILDCARD.split(other)
    starts_alike = start.startswith(other_start) or other_start.startswith(start)
    return starts_alike and (end.endswith(other_end) or other_end.endswith(end))


def _over_raw_fields(leaf: Source, expr: Expr) -> Expr:
    """A computed column is named by its fingerprint, which two sources share only if they define it alike."""
    if isinstance(expr, Call):
        return Call(expr.operator, tuple(_over_raw_fields(leaf, arg) for arg in expr.args), expr.type)
    if not isinstance(expr, Ref):
        return expr
    path = (leaf.fields.get(expr.name) or leaf.columns[expr.name]).path
    type = FLOAT64 if expr.type == INT64 else expr.type  # A field is the same number, read as either.
    return Ref(leaf.column_fingerprints[expr.name] if path is None else loose_name(path), type)


def _comparisons(test: Expr) -> list[_LiteralTest]:
    """The parts of a test. One that is not a comparison with literals counts as `part == True`."""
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
    """A value from each range that the tests can tell apart."""
    named = {value for test in tests for comparison in _comparisons(test) for value in comparison.literals}
    numbers = sorted({Fraction(value) for value in named if isinstance(value, int | float)})
    if not numbers:
        return {*named, object()}
    return {*numbers, numbers[0] - 1, numbers[-1] + 1, *((low + high) / 2 for low, high in pairwise(numbers))}


def _holds(test: Expr, value: object) -> bool:
    """The result of a test that has one subject, when that subject has this value."""
    match test:
        case Call("and", args):
            return all(_holds(arg, value) for arg in args)
        case Call("or", args):
            return any(_holds(arg, value) for arg in args)
        case Call("not", (arg,)):
            return not _holds(arg, value)
    (comparison,) = _comparisons(test)
    return any(comparison.compare(value, literal) for literal in comparison.literals)
