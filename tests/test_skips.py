import os
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING_MODULES = {
    "a test": "import pytest\ndef test_it(): pytest.skip('no browser')",
    "a module": "import pytest\npytest.skip('no browser', allow_module_level=True)",
}


@pytest.mark.parametrize("module", SKIPPING_MODULES.values(), ids=SKIPPING_MODULES)
@pytest.mark.parametrize(("ci", "passes"), [("true", False), ("", True)])
def test_a_skip_fails_in_ci_and_only_there(tmp_path, module, ci, passes):
    (tmp_path / "conftest.py").write_bytes(Path(__file__).with_name("conftest.py").read_bytes())
    (tmp_path / "test_skipping.py").write_text(module)
    (tmp_path / "test_passing.py").write_text("def test_it(): pass")
    environment = {**os.environ, "CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-rs"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert (run.returncode == 0) == passes
    assert "no browser" in run.stdout
