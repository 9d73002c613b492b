import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from tests.support.cli import run

ROOT = Path(__file__).parents[4]
PROJECTS = [
    *ROOT.glob("examples/*/skewless.yaml"),
    *ROOT.glob("skewless/jobs/*/skewless.yaml"),
    ROOT / "tests/feature_defs/project.yaml",
]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(run("schema").stdout)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


@pytest.mark.parametrize("path", PROJECTS, ids=lambda path: path.parent.name)
def test_real_projects_pass(validator, path):
    validator.validate(yaml.safe_load(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("groups:", "gruops:"),
        ("agg: count", "agg: cuont"),
        ("[1h, 1d]", "[1 hour]"),
        ("kind: table", "kind: tabel"),
        ("price: float64", "price: double"),
        ("unit: ms", "unit: millis"),
        ("source: clicks, within: 1h", "source: clicks"),
    ],
)
def test_mistakes_do_not(validator, right, wrong):
    text = (ROOT / "skewless/jobs/project/starter/skewless.yaml").read_text(encoding="utf-8")
    assert not validator.is_valid(yaml.safe_load(text.replace(right, wrong)))
