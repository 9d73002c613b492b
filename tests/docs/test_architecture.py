"""The map of the code must name only modules that exist."""

import re

from tests.docs.pages import ROOT, prose_of

PACKAGE = ROOT / "skewless"
PAGE = prose_of(ROOT / "docs/architecture.md")


def is_module(name: str) -> bool:
    path = PACKAGE.joinpath(*name.split("."))
    return (path / "__init__.py").is_file() or path.with_suffix(".py").is_file()


def test_every_module_and_file_that_the_page_names_exists():
    modules = set(re.findall(r"`([a-z]\w*(?:\.\w+)+)`", PAGE))
    paths = set(re.findall(r"`(\w+/[\w/.]+)`", PAGE))

    assert modules and paths
    assert sorted(name for name in modules if not is_module(name)) == []
    assert sorted(path for path in paths if not (ROOT / path).exists()) == []


def test_the_page_describes_each_package_and_no_other():
    table = PAGE.partition("## The packages")[2].partition("\n## ")[0]
    packages = {file.parent.name for file in PACKAGE.glob("*/__init__.py")}

    assert set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == packages
