"""Every spelling that docs/getting-started/peers.md offers must compile."""

import re
from pathlib import Path

import pytest
import yaml

from skewless.feature_defs.compiler.passes import compile_project

PAGE = (Path(__file__).parents[2] / "docs/getting-started/peers.md").read_text(encoding="utf-8")
ROWS = [re.split(r"(?<!\\)\|", line)[1:-1] for line in PAGE.splitlines() if line.startswith("| ")]
MAPPINGS = [[cell.strip() for cell in row] for row in ROWS if len(row) == 3 and row[1] != " Skewless "]
SPELLINGS = sorted({text.replace(r"\|", "|") for row in MAPPINGS for text in re.findall("`(.+?)`", row[1])})
COLUMNS = {
    **dict.fromkeys(("x", "y"), "float64"),
    "n": "int64",
    "t": "timestamp",
    **dict.fromkeys(("id", "category", "query", "title"), "string"),
    **dict.fromkeys(("tags", "recent"), "list<string>"),
    **dict.fromkeys(("xs", "ys"), "list<float64>"),
    **dict.fromkeys(("weights", "scores"), "map<string, float64>"),
}


def definitions_of(spelling: str) -> dict:
    if not re.match(r"\{\w+:", spelling):
        return {"features": {"f": spelling}, "scenes": {"s": {"candidate": COLUMNS, "features": ["f"]}}}
    keys = yaml.safe_load(spelling)
    sources = {"src": {"kind": "table" if "column" in keys else "events", "time": "t", "columns": COLUMNS}}
    if "fit" in keys:
        return {"sources": sources, "fitted": {"f": {**keys, "source": "src"}}}
    feature = {**keys, "windows": ["1d"]} if "agg" in keys else keys
    return {"sources": sources, "groups": {"g": {"source": "src", "key": ["id"], "features": {"f": feature}}}}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_compiles(tmp_path, spelling):
    (tmp_path / "skewless.yaml").write_text(yaml.safe_dump(definitions_of(spelling)))

    plan, fits, _ = compile_project(tmp_path, learned={})

    assert fits or plan.groups or plan.scene("s").features


def test_every_row_has_a_spelling_or_a_reason():
    assert SPELLINGS
    assert [row for row in MAPPINGS if "`" not in row[1] and not (row[1] == "absent" and row[2])] == []
