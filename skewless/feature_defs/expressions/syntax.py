"""Parses an expression into an untyped tree. Any Python syntax that `_node` does not match is refused."""

from __future__ import annotations

import ast
import functools
import keyword
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from skewless.errors import SignatureError
from skewless.pipelines.columns import INT64_MAX, KEY_TYPES, NULL, DataType, list_of, map_of
from skewless.pipelines.operators.framework import common_type, literal, widened
from skewless.pipelines.specs import REQUEST_TIME, Constant

MAX_CHARACTERS = 100_000
MAX_DEPTH = 100
MAX_TERMS = 5_000

# Each infix operator's node in Python's syntax tree, and its spelling.
INFIX: dict[str, tuple[type[ast.AST], str]] = {
    "add": (ast.Add, "+"),
    "subtract": (ast.Sub, "-"),
    "multiply": (ast.Mult, "*"),
    "divide": (ast.Div, "/"),
    "floor_divide": (ast.FloorDiv, "//"),
    "modulo": (ast.Mod, "%"),
    "pow": (ast.Pow, "**"),
    "equal": (ast.Eq, "=="),
    "not_equal": (ast.NotEq, "!="),
    "less": (ast.Lt, "<"),
    "less_equal": (ast.LtE, "<="),
    "greater": (ast.Gt, ">"),
    "greater_equal": (ast.GtE, ">="),
    "and": (ast.And, "and"),
    "or": (ast.Or, "or"),
}
_OPERATORS = {node: name for name, (node, _) in INFIX.items()}
_WORDS = {"null": None, "true": True, "false": False}
_KEYWORDS_IN_USE = {"and", "or", "not", "if", "else", "in", "is", "None", "True", "False"}
_QUOTED = re.compile(r"""(["'])(?:\\.|(?!\1).)*+\1?""", re.DOTALL)
_HINTS: dict[type[ast.AST], str] = {
    ast.BitAnd: "; write 'and'",
    ast.BitOr: "; write 'or'",
    ast.Invert: "; write 'not'",
    ast.BitXor: "; write '**' for a power",
}
TOO_DEEP = f"the expression nests more than {MAX_DEPTH} deep; give a part of it a name of its own"


@dataclass(frozen=True)
class Name:
    """A reference to a column, a feature or a raw field. The name may have dots."""

    text: str


@dataclass(frozen=True)
class Apply:
    """An operator applied to arguments. `keywords` names the last few of `args`.

    `depth` and `terms` measure the tree for the limits. A shared argument counts each time it is used.
    """

    operator: str
    args: tuple[Node, ...]
    keywords: tuple[str, ...]
    depth: int
    terms: int


Node = Name | Constant | Apply


@dataclass(frozen=True)
class Syntax:
    """A parsed expression that has no types yet."""

    root: Node

    @property
    def names(self) -> list[str]:
        """The columns and features referred to, each once, in order of appearance."""
        return list(dict.fromkeys(_names(self.root)))

    @property
    def operators(self) -> set[str]:
        return set(_operators(self.root))


def parse(text: str) -> Syntax:
    """Parses an expression. Raises `SignatureError` if it is invalid, not allowed, or exceeds a limit."""
    if len(text) > MAX_CHARACTERS:
        raise SignatureError(f"the expression is longer than {MAX_CHARACTERS:,} characters")
    if not text.strip():
        raise SignatureError("the expression is empty")
    try:
        # Brackets let it span lines. Python warns of escapes such as \d, which patterns need.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"(\n{text}\n)", mode="eval").body
    except (SyntaxError, ValueError) as error:
        cause = _misused_keyword(text) or str(getattr(error, "msg", error))
        raise SignatureError(f"cannot read {_excerpt(text)}: {cause}") from None
    except (RecursionError, MemoryError):
        raise SignatureError(TOO_DEEP) from None
    if tree.lineno == 1:
        raise SignatureError(f"cannot read {_excerpt(text)}: it is not one expression")
    _check_depth(tree)
    return Syntax(_node(tree))


def _misused_keyword(text: str) -> str | None:
    """Explains a syntax error that may come from using one of Python's keywords as a column's name."""
    words = re.findall(r"\w+", _QUOTED.sub(" ", text))
    for word in filter(keyword.iskeyword, words):
        if word not in _KEYWORDS_IN_USE or len(words) == 1 == len(text.split()):
            return (
                f"{word!r} is a reserved word. To use a column of that name, give it another with `from`, "
                f"as in `{word}_name: {{type: string, from: {word}}}`"
            )
    return None


def _check_depth(tree: ast.expr) -> None:
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH + 2):  # A name has one more level beneath it.
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise SignatureError(TOO_DEEP)


def _node(tree: ast.expr) -> Node:
    match tree:
        case ast.Constant(value):
            return literal(value)
        case ast.Name(name) if name in _WORDS:
            return literal(_WORDS[name])
        case ast.Name() | ast.Attribute():
            return Name(_dotted(tree))
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return literal(-value)
        case ast.UnaryOp(ast.UAdd(), ast.Constant(int() | float() as value)):
            return literal(value)
        case ast.UnaryOp(ast.USub() | ast.Not() as op, operand):
            return _apply("not" if isinstance(op, ast.Not) else "negate", _node(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], _node(left), _node(right))
        case ast.BoolOp(op, values):
            return _fold(_OPERATORS[type(op)], [_node(value) for value in values])
        case ast.Compare(left, ops, rest):
            sides = [_node(side) for side in (left, *rest)]
            return _fold("and", list(map(_comparison, ops, sides, sides[1:])))
        case ast.IfExp(test, body, orelse):
            return _apply("if", _node(test), _node(body), _node(orelse))
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return _list([_node(item) for item in items])
        case ast.Dict(keys, values) if None not in keys:
            return _map([_node(key) for key in keys if key], [_node(value) for value in values])
        case ast.Subscript(value, ast.Slice(lower, upper, None)):
            start, stop = _node(lower) if lower else literal(0), _node(upper) if upper else literal(INT64_MAX)
            return _apply("slice", _node(value), start, stop)
        case ast.Subscript(value, index) if not isinstance(index, ast.Slice):
            return _apply("get", _node(value), _node(index))
        case ast.Call(ast.Name(name), args, keywords) if all(keyword.arg for keyword in keywords):
            given = [_node(arg) for arg in (*args, *(keyword.value for keyword in keywords))]
            return _call(name, given, tuple(str(keyword.arg) for keyword in keywords))
        case ast.Call(ast.Attribute(attr=method)):
            raise _refusal(tree, f"; there are no methods, so write {method}(x, ...)")
    raise _refusal(tree, _HINTS.get(type(getattr(tree, "op", tree)), ""))


def _apply(operator: str, *args: Node, keywords: tuple[str, ...] = ()) -> Apply:
    depth = 1 + max((arg.depth for arg in args if isinstance(arg, Apply)), default=0)
    terms = 1 + sum(arg.terms if isinstance(arg, Apply) else 1 for arg in args)
    if depth > MAX_DEPTH:
        raise SignatureError(TOO_DEEP)
    if terms > MAX_TERMS:
        raise SignatureError(f"the expression has more than {MAX_TERMS:,} terms")
    return Apply(operator, args, keywords, depth, terms)


def _fold(operator: str, args: Sequence[Node]) -> Node:
    return functools.reduce(lambda left, right: _apply(operator, left, right), args)


def _call(name: str, args: list[Node], keywords: tuple[str, ...]) -> Node:
    if len(set(keywords)) < len(keywords):
        raise SignatureError(f"{name} is given the same argument twice")
    if name in ("min", "max") and len(args) > 2 and not keywords:
        return _fold(name, args)
    if name == "age" and len(args) == 1 and not keywords:
        return _apply(name, args[0], Name(REQUEST_TIME))
    return _apply(name, *args, keywords=keywords)


def _comparison(op: ast.cmpop, left: Node, right: Node) -> Node:
    if isinstance(op, ast.In | ast.NotIn):
        test = _apply("contains", right, left)
    elif isinstance(op, ast.Is | ast.IsNot):
        if right != literal(None):
            raise SignatureError("'is' compares only with None; write '=='")
        test = _apply("is_null", left)
    elif literal(None) in (left, right):
        raise SignatureError("a comparison with None is always null; write 'is None' or 'is not None'")
    else:
        test = _apply(_OPERATORS[type(op)], left, right)
    return _apply("not", test) if isinstance(op, ast.NotIn | ast.IsNot) else test


def _list(items: list[Node]) -> Node:
    if not all(isinstance(item, Constant) for item in items):
        return _apply("list", *items)
    values, type = _scalars(items, "a list's elements")
    return Constant(values, list_of(type))


def _map(key_nodes: list[Node], value_nodes: list[Node]) -> Constant:
    keys, key_type = _scalars(key_nodes, "a map's keys")
    values, value_type = _scalars(value_nodes, "a map's values")
    if key_type not in (*KEY_TYPES, NULL) or None in keys or len(set(keys)) < len(keys):
        raise SignatureError("a map's keys must differ, and cannot be floats or None")
    return Constant(tuple(sorted(zip(keys, values, strict=True))), map_of(key_type, value_type))


def _scalars(nodes: list[Node], what: str) -> tuple[tuple[Any, ...], DataType]:
    constants = [node for node in nodes if isinstance(node, Constant) and not node.type.children]
    if len(constants) < len(nodes):
        raise SignatureError(f"{what} must be literal numbers, text or bools")
    type = NULL
    for constant in constants:
        if not (wider := common_type(type, constant.type)):
            raise SignatureError(f"{what} must have one type, but there are {type} and {constant.type}")
        type = wider
    return tuple(widened(constant, type).value for constant in constants), type


def _dotted(tree: ast.expr) -> str:
    if isinstance(tree, ast.Attribute):
        return f"{_dotted(tree.value)}.{tree.attr}"
    if isinstance(tree, ast.Name):
        return tree.id
    raise _refusal(tree, " before a dot")


def _names(node: Node) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.text
    elif isinstance(node, Apply):
        for arg in node.args:
            yield from _names(arg)


def _operators(node: Node) -> Iterator[str]:
    if isinstance(node, Apply):
        yield node.operator
        for arg in node.args:
            yield from _operators(arg)


def _refusal(tree: ast.expr, hint: str) -> SignatureError:
    return SignatureError(f"{_excerpt(ast.unparse(tree))} is not allowed in an expression{hint}")


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
