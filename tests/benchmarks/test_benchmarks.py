import re
import shutil
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.__main__ import BENCHMARKS, NAMES, main
from benchmarks.chart import chart
from benchmarks.harness import Contest, Result, Timed, measure
from benchmarks.tables import table, with_table
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/reference/performance.md"
TINY = ["--scale", "0.002", "--rounds", "1"]


@pytest.fixture
def page(tmp_path, monkeypatch) -> Path:
    """A copy of the page, on a machine that has no peer's environment."""
    monkeypatch.chdir(ROOT)
    for variable in "FEAST_VENV", "FLINK_VENV":
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    return shutil.copy(PAGE, tmp_path / PAGE.name)


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_runs_tiny_and_rewrites_its_own_table_and_the_chart(page, name):
    run = CliRunner().invoke(main, [name, *TINY, "--write", str(page)], catch_exceptions=False)

    printed, after = run.stdout.strip(), text_of(page)
    assert "| Ratio" in printed
    assert printed in after
    assert with_table(after, name, "") == with_table(text_of(PAGE), name, "")
    assert text_of(page.with_suffix(".svg")) == chart(after)


@pytest.mark.slow
def test_a_benchmark_that_fails_keeps_its_table_and_stops_no_other(page, capfd):
    run = CliRunner().invoke(main, ["feast_lookup", "table_join", *TINY, "--write", str(page)])

    assert run.exit_code == 1
    assert run.stderr.endswith("have no new table: feast_lookup\n")
    assert "which `make bench` sets up" in capfd.readouterr().err
    assert "| 2,000 requests" in text_of(page)
    assert with_table(text_of(page), "table_join", "") == with_table(text_of(PAGE), "table_join", "")


def test_the_stream_benchmark_goes_to_the_python_of_flink_where_there_is_one(page, tmp_path, monkeypatch):
    (python := tmp_path / "flink" / "bin" / "python").parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/arguments"\n')
    python.chmod(0o755)
    monkeypatch.setenv("FLINK_VENV", str(tmp_path / "flink"))

    assert CliRunner().invoke(main, ["stream", *TINY]).exit_code == 0
    assert text_of(tmp_path / "arguments").split() == ["-m", "benchmarks", "stream", *TINY]


def test_one_command_writes_every_table_of_the_page():
    assert sorted(re.findall(r"<!-- benchmark: (.+) -->", text_of(PAGE))) == sorted(NAMES)


def test_no_time_is_reported_if_any_peer_answers_differently():
    def check(ours, peer):
        assert ours == peer, "they differ"

    with pytest.raises(AssertionError, match="they differ"):
        measure(Contest("sum", lambda: 2, {"right": lambda: 2, "wrong": lambda: 3}, check), rounds=1)


def test_sides_that_time_themselves_are_checked_and_ranked_by_what_they_report():
    checked = []
    peers = {"slow": lambda: Timed("b", 90.0), "quick": lambda: Timed("c", 40.0)}
    contest = Contest("sum", lambda: Timed("a", 10.0), peers, lambda *both: checked.append(both), 10)

    assert measure(contest, rounds=2) == Result("sum", "quick", (1.0, 1.0), (4.0, 4.0))
    assert checked == [("a", "b"), ("a", "c")]


def test_a_single_round_has_no_range_and_no_plural():
    one, two = (table([Result("sum", "peer", ours, (4.0,) * len(ours))]) for ours in [(1.0,), (1.0, 3.0)])

    assert "| **0.25** |" in one and "\nOne round on " in one
    assert "| **0.5** (0.25 to 0.75) |" in two and "\n2 rounds on " in two


def test_no_peer_is_installed_for_users():
    project = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]
    extras = dict(project["optional-dependencies"])
    extras["sql"] = [one for one in extras["sql"] if not one.startswith("duckdb>")]  # It reads its own files.
    names = {re.match(r"[\w-]+", one)[0].lower() for one in chain(project["dependencies"], *extras.values())}

    assert "pyarrow" in names
    assert [peer for peer in ("duckdb", "polars", "feast") if peer in names] == []
