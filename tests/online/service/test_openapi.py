import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.support.service import Service

pytestmark = pytest.mark.slow


def test_schemathesis_finds_no_failure_and_no_departure(project, tmp_path):
    """The check left out expects 200 for all that fits the schema, but none can say what a token is."""
    options = "--checks all --exclude-checks positive_data_acceptance --max-examples 10 --seed 1 --no-color"
    with Service(project, tmp_path / "state", "--deadline", "60s") as service:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
        run = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)

        assert run.returncode == 0, run.stdout + run.stderr
        assert sum(service.metric("requests_total", route="features", status="200")) > 50


@pytest.mark.parametrize("layout", ["features", "tensors"])
def test_answers_with_stored_values_fit_the_document(service, lookup, layout):
    paths = service.get("/openapi.json").json["paths"]

    def checked(path, body):
        operation, answer = paths[f"/v1/{path}"]["post"], service.post(path, body).json
        jsonschema.validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        jsonschema.validate(answer, operation["responses"]["200"]["content"]["application/json"]["schema"])
        return answer

    token = checked("scenes/feed/features", {**lookup, "layout": layout})["token"]

    assert (
        checked("scenes/feed/wins", {"token": token, "winners": [1], "values": {"score": [1]}})["winners"]
        == 1
    )
    assert "/v1/sources/both/events" not in paths
