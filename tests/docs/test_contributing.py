"""Follows the recipes of CONTRIBUTING.md in a copy of the repository."""

import shutil

import pytest

from tests.docs.pages import CONTRIBUTING, ROOT, blocks_of
from tests.docs.shell import run_script


@pytest.mark.slow
def test_the_recipes_add_an_operator_an_aggregate_and_a_store(tmp_path):
    for folder in ("skewless", "tests", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    for block in blocks_of(CONTRIBUTING):
        if block.language == "sh":
            run_script(block.text, tmp_path, PYTHONPATH=str(tmp_path))
        else:
            heading, _, code = block.text.partition("\n")
            file = tmp_path / heading.removeprefix("# ")
            file.write_text(f"{file.read_text('utf-8')}\n\n{code}", "utf-8")

    assert "softsign" in (tmp_path / "docs/reference/operators.md").read_text("utf-8")
    assert "mean_square" in (tmp_path / "docs/reference/aggregates.md").read_text("utf-8")
