import pytest
from click.testing import CliRunner

from benchmarks.service.__main__ import main
from tests.docs.pages import ROOT


@pytest.mark.slow
def test_a_short_soak_rewrites_its_table(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text((ROOT / "docs" / "performance.md").read_text(encoding="utf-8"), encoding="utf-8")

    arguments = ["soak", "--seconds", "1", "--rate", "20", "--write", str(page)]
    printed = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout.strip()

    assert printed.count(" MiB |\n") == 10
    assert printed in page.read_text(encoding="utf-8")
