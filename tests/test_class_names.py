"""A class's name should be enough to find it."""

import ast
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "skewless"


def test_no_two_classes_share_a_name_even_with_leading_underscores():
    places = defaultdict(list)
    for file in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{file.relative_to(PACKAGE)}:{node.lineno}")

    assert "Online" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
