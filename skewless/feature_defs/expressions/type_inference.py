"""Infers types for the raw fields that a source's expressions use without declaring them."""

from collections.abc import Iterator, Mapping

from skewless.errors import SignatureError
from skewless.feature_defs.expressions.syntax import Apply, Name, Node, Syntax
from skewless.feature_defs.expressions.type_checking import typed_call, typed_node
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, NULL, STRING, TIMESTAMP, DataType, list_of
from skewless.pipelines.specs import Constant, Expr, Ref

_UNKNOWN = Constant(None, NULL)
_FALLBACKS = (FLOAT64, STRING, INT64, BOOL, list_of(FLOAT64), list_of(STRING), list_of(BOOL))
_KEEP_THEIR_TYPE = ("add", "subtract", "multiply", "floor_divide", "modulo", "negate", "coalesce", "if")
_TEXT_LOSES_NOTHING = ("equal", "not_equal", "int")


def guess_types(
    syntax: Syntax, known: Mapping[str, DataType], expected: DataType | None
) -> dict[str, DataType]:
    """Guesses a type for each name that is not `known`, from how it is used. The fallback is string."""
    types = dict(known)
    _guess(syntax.root, expected, types)
    return {name: types.get(name, STRING) for name in syntax.names if name not in known}


def names_with_value_used(node: Node) -> set[str]:
    """Returns the names whose values matter, which leaves out those that are only tested for null."""
    if isinstance(node, Name):
        return {node.text}
    if not isinstance(node, Apply):
        return set()
    args = (arg for arg in node.args if not (node.operator == "is_null" and isinstance(arg, Name)))
    return {name for arg in args for name in names_with_value_used(arg)}


def _guess(node: Node, wanted: DataType | None, types: dict[str, DataType]) -> None:
    if isinstance(node, Name) and wanted:
        types.setdefault(node.text, wanted)
    if not isinstance(node, Apply):
        return
    args = [_typed_so_far(arg, types) for arg in node.args]
    for place, arg in enumerate(node.args):
        if args[place] is _UNKNOWN:
            fitting = (type for type in _candidates(node, args, wanted) if _fits(node, args, place, type))
            _guess(arg, next(fitting, None), types)
            args[place] = _typed_so_far(arg, types)


def _candidates(node: Apply, args: list[Expr], wanted: DataType | None) -> Iterator[DataType]:
    """Yields the types that an argument might have, the likeliest first."""
    if node.operator == "is_null":
        return
    if wanted and node.operator in _KEEP_THEIR_TYPE:
        yield INT64 if wanted == TIMESTAMP and node.operator not in ("coalesce", "if") else wanted
    if wanted and node.operator == "get":
        yield list_of(wanted)
    for arg in args[node.operator == "if" :]:
        type = arg.type.children[0] if arg.type.children else arg.type
        if type != NULL:
            # In `price > 0`, the int says only that price is a number.
            yield FLOAT64 if _is_small_int(arg) else type
            if node.operator == "contains":
                yield list_of(type)
    if node.operator in _TEXT_LOSES_NOTHING:
        yield STRING
    yield from _FALLBACKS


def _is_small_int(arg: Expr) -> bool:
    return isinstance(arg, Constant) and type(arg.value) is int and abs(arg.value) < 2**53


def _typed_so_far(node: Node, types: Mapping[str, DataType]) -> Expr:
    try:
        return typed_node(node, types)
    except SignatureError:
        return _UNKNOWN


def _fits(node: Apply, args: list[Expr], place: int, type: DataType) -> bool:
    try:
        typed_call(node, [*args[:place], Ref("", type), *args[place + 1 :]])
    except SignatureError:
        return False
    return True
