"""Writes the reference half of docs/operators.md from the registry. Run this module to refresh it."""

import inspect
from pathlib import Path

from skewless.pipelines.operators import OPERATORS
from skewless.pipelines.operators.registry import Overload

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
_MARK = "<!-- Generated from here on: python -m tests.support.operator_manual -->\n"


def refreshed(page: str) -> str:
    themes: dict[str, dict[str, list[Overload]]] = {}
    for name in sorted(OPERATORS):
        for overload in OPERATORS[name]:
            theme = inspect.getdoc(inspect.getmodule(overload.function))
            themes.setdefault(theme, {}).setdefault(name, []).append(overload)
    lines = []
    for theme in sorted(themes):
        lines += ["", f"### {theme}", "", "| operator | gives | example |", "|---|---|---|"]
        lines += [_row(overloads) for overloads in themes[theme].values()]
    return page.partition(_MARK)[0] + _MARK + "\n".join(lines) + "\n"


def _row(overloads: list[Overload]) -> str:
    examples = (_example(text, value, o.across) for o in overloads for text, value in o.examples.items())
    cells = [
        "<br>".join(f"`{overload.name}{overload.signature.text}`" for overload in overloads),
        " ".join(dict.fromkeys(" ".join(overload.doc.split()) for overload in overloads)),
        "<br>".join(dict.fromkeys(examples)),
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _example(text: str, value: object, across: bool) -> str:
    return f"`{text}` over `{value[0]}` is `{value[1]}`" if across else f"`{text}` is `{value!r}`"


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
