import os

import pytest

from skewless.pipelines.formats.state_folder import layout
from tests.support.streams import started
from tests.support.switching_streams import OPERATORS
from tests.support.waiting import eventually


@pytest.mark.slow
def test_apply_names_a_primary_of_the_store_that_lacks_a_new_operator(project):
    with project.online() as online:
        (project.folder / "ops.py").write_text(OPERATORS.replace("tripled", "unheard_of"))
        definitions = project.folder / "skewless.yaml"
        # As text, since loading it would give this process the operator.
        edited = definitions.read_text().replace("of: dwell", "of: unheard_of(item)")
        definitions.write_text(f"{edited}operators: [ops]\n")
        with started("apply", project.folder, "--state", project.state) as apply:
            _, message = apply.communicate(timeout=300)

        assert apply.returncode == 2
        assert f"process {os.getpid()} is the store's primary" in message
        assert "operator unheard_of" in message
        eventually(lambda: not (project.state / layout.UPKEEP_FAILURE).exists())
        project.ingest(online, "clicks", project.click(1000, dwell=2.0))
        assert project.serve(online)["dwell_1d"] == 2.0
