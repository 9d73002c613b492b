"""Writes the tables in docs/reference/operators.md from the registry. Run this module to refresh them."""

import inspect

from skewless.pipelines.operators.framework.registry import OPERATORS, Overload
from tests.support.generated_pages import GeneratedPage, table_row


def _lines() -> list[str]:
    themes: dict[str, dict[str, list[Overload]]] = {}
    for name in sorted(OPERATORS):
        for overload in OPERATORS[name]:
            theme = inspect.getdoc(inspect.getmodule(overload.function))
            themes.setdefault(theme, {}).setdefault(name, []).append(overload)
    lines = []
    for theme in sorted(themes):
        lines += ["", f"### {theme}", "", "| Operator | Gives | Example |", "|---|---|---|"]
        lines += [_row(overloads) for overloads in themes[theme].values()]
    return lines


def _row(overloads: list[Overload]) -> str:
    examples = (_example(text, value, o.across) for o in overloads for text, value in o.examples.items())
    cells = [
        "<br>".join(f"`{overload.name}{overload.signature.text}`" for overload in overloads),
        " ".join(dict.fromkeys(" ".join(overload.doc.split()) for overload in overloads)),
        "<br>".join(dict.fromkeys(examples)),
    ]
    return table_row(cells)


def _example(text: str, value: object, across: bool) -> str:
    return f"`{text}` over `{value[0]}` is `{value[1]}`" if across else f"`{text}` is `{value!r}`"


PAGE = GeneratedPage("operators.md", "tests.support.operator_manual", _lines)

if __name__ == "__main__":
    PAGE.refresh()
