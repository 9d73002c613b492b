"""Prints a typed expression as text that parses back to it, with conversions and defaults written out."""

from typing import Any

from skewless.feature_defs.expressions.syntax import INFIX
from skewless.pipelines.columns import INT64_MAX, DataType
from skewless.pipelines.specs import Call, Constant, Expr, Ref, Vocabulary


def to_text(expr: Expr) -> str:
    match expr:
        case Ref(name):
            return name
        case Constant(Vocabulary(name)):
            return name
        case Constant(value, type):
            return _literal(value, type)
        case Call(operator, (left, right)) if operator in INFIX:
            return f"{_operand(left)} {INFIX[operator][1]} {_operand(right)}"
        case Call("negate", (Constant(value, type),)):  # With a sign it would be read as another literal.
            return f"negate({_literal(value, type)})"
        case Call("not" | "negate" as operator, (operand,)):
            return ("not " if operator == "not" else "-") + _operand(operand)
        case Call("if", (condition, then, otherwise)):
            return f"{_operand(then)} if {_operand(condition)} else {_operand(otherwise)}"
        case Call("get", (items, index)):
            return f"{_operand(items)}[{to_text(index)}]"
        case Call("slice", (items, start, stop)):
            is_open = isinstance(stop, Constant) and stop.value == INT64_MAX
            return f"{_operand(items)}[{to_text(start)}:{'' if is_open else to_text(stop)}]"
    listed = ", ".join(map(to_text, expr.args))
    # Constants alone in brackets would be read as one literal.
    is_bracketed = expr.operator == "list" and not all(isinstance(arg, Constant) for arg in expr.args)
    return f"[{listed}]" if is_bracketed else f"{expr.operator}({listed})"


def _operand(expr: Expr) -> str:
    """Prints an operand, in brackets if it could otherwise bind wrongly."""
    text = to_text(expr)
    is_compound = isinstance(expr, Call) and expr.operator in (*INFIX, "not", "if")
    return f"({text})" if is_compound or text.startswith("-") else text


def _literal(value: Any, type: DataType) -> str:
    if value is None or not type.children:
        return repr(value)
    return repr(list(value) if type.kind == "list" else dict(value))
