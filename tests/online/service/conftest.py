from pathlib import Path

import pytest
import yaml

from tests.support.projects import write_project
from tests.support.service import Service


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_project(folder, yaml.safe_load(Path(__file__).with_name("project.yaml").read_text()))
    return folder


@pytest.fixture(scope="session")
def items():
    return [
        {"item": 7, "price": 12.5, "title": 'a "b"\n\\ é', "sizes": [1, None, 3], "sold": True},
        {"item": 2**63 - 1, "price": 80.0, "title": "", "sizes": [], "sold": False},
    ]


@pytest.fixture(scope="session")
def service(project, items, tmp_path_factory):
    """One worker, for the tests that leave it as they found it."""
    options = ["--max-body-bytes", 1_000_000, "--deadline", "60s"]
    with Service(project, tmp_path_factory.mktemp("state"), *options) as running:
        assert running.post("sources/items/events", {"rows": items}).json["applied"] == 2
        clicks = [{"user": "u1", "item": item, "t": 1_740_000_000_000 + item % 9} for item in (5, 7, 7)]
        assert running.post("sources/clicks/events", {"rows": clicks}).json["applied"] == 3
        yield running


@pytest.fixture
def lookup():
    return {"request": {"user": "u1", "hour": 9}, "candidates": {"item": [7, 2**63 - 1, 8]}}
