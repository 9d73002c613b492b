import pytest
from click.testing import CliRunner

from benchmarks.__main__ import BENCHMARKS, main
from benchmarks.harness import Contest, measure
from benchmarks.tables import with_table
from tests.docs.pages import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_runs_tiny_and_rewrites_its_own_table(tmp_path, name):
    before = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    page = tmp_path / "performance.md"
    page.write_text(before, encoding="utf-8")

    arguments = [name, "--scale", "0.002", "--rounds", "1", "--write", str(page)]
    printed = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout.strip()

    after = page.read_text(encoding="utf-8")
    assert "| Ratio" in printed
    assert printed in after
    assert with_table(after, name, "") == with_table(before, name, "")


def test_no_time_is_reported_if_any_peer_answers_differently():
    def check(ours, peer):
        assert ours == peer, "they differ"

    with pytest.raises(AssertionError, match="they differ"):
        measure(Contest("sum", lambda: 2, {"right": lambda: 2, "wrong": lambda: 3}, check), rounds=1)
