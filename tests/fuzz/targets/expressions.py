"""Expressions. Whatever has a type prints as text that means the same, and runs to a column of that type."""

from contextlib import contextmanager
from pathlib import Path

from skewless.errors import SignatureError
from skewless.feature_defs.expressions.printing import to_text
from skewless.feature_defs.expressions.syntax import parse
from skewless.feature_defs.expressions.type_checking import check_types
from skewless.feature_defs.expressions.type_inference import guess_types
from skewless.pipelines.execution.program import evaluate
from tests.fuzz import specimens
from tests.fuzz.target import Target
from tests.support.columns import values_of
from tests.support.operator_calls import OVERLOADS

ROWS = 9
WRITTEN = [
    "whole + 1 if flag and not is_null(text) else -wholes[0]",
    "1 < real <= 2.5 or text in ('a', 'b') or moment is None",
    "weights['a'] * reals[1:][-1] ** 2 // 3 % 7",
    "hash(cross(text, wholes), 1000)",
    "{1: 'a', 2: None}[whole] not in texts",
    "min(whole, real, 3) / len(names)",
]


@contextmanager
def opened(folder: Path):
    columns = specimens.columns(ROWS)
    columns |= {"x": columns["whole"], "request_time": columns["moment"]}
    types = {name: column.type for name, column in columns.items()}

    def read(data: bytes) -> None:
        syntax = parse(data.decode(errors="replace"))
        guess_types(syntax, types, None)
        expr = check_types(syntax, types)
        assert check_types(parse(to_text(expr)), types, expected=expr.type) == expr
        result = evaluate(expr, columns, ROWS)
        assert (result.type, len(values_of(result))) == (expr.type, ROWS)

    examples = [text for overload in OVERLOADS for text in overload.examples]
    yield Target(read, [text.encode() for text in dict.fromkeys(WRITTEN + examples)], SignatureError)
