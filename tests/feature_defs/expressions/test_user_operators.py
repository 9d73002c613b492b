import os
import pickle
import subprocess
import sys

import pytest

import skewless
from skewless.errors import DefinitionError, OperatorError
from skewless.feature_defs.plan.diff import diff_plans
from skewless.feature_defs.plan.serialize import plan_to_json
from tests.support.cli import run, summary_of
from tests.support.projects import write_project
from tests.support.runtimes import RUNTIMES, Job, plain_columns

HEAD = "import numpy as np, pyarrow as pa, pyarrow.compute as pc, skewless\n"
NOW_MS = 1_700_000_000_000
ROWS = [{"k": "a", "x": x, "request_time": NOW_MS} for x in (3, None, 5)]
EVENTS = {"src": [{"k": "a", "v": 10, "t": NOW_MS - 1}]}


def function(
    body="x * 2", signature="(x: int64) -> int64", options="version=1, arrays='numpy'", name="twice"
):
    return f"@skewless.operator({signature!r}, {options})\ndef {name}(x, **constants):\n    return {body}\n"


def project(folder, code, expr="twice(x)", modules=("ops",), of="v"):
    folder.mkdir(exist_ok=True)
    (folder / "ops.py").write_text(HEAD + code)
    source = {
        "kind": "events",
        "time": {"column": "t", "unit": "ms"},
        "columns": {"k": "string", "v": "int64"},
    }
    total = {"agg": "sum", "of": of, "windows": ["all"]}
    definitions = {
        "operators": list(modules),
        "sources": {"src": source},
        "groups": {"g": {"source": "src", "key": ["k"], "features": {"total": total}}},
        "features": {"y": expr},
        "scenes": {"s": {"request": {"k": "string", "x": "int64"}, "features": ["y"]}},
    }
    return write_project(folder, definitions, EVENTS)


def results(plan):
    return skewless.backfill(plan, "s", ROWS)["y"].to_pylist()


def in_another_process(code, *arguments, **environment):
    rest = f"print(skewless.backfill(plan, 's', {ROWS})['y'].to_pylist())"
    script = (
        f"import pickle, sys, skewless\nfrom skewless.feature_defs.plan.serialize import *\n{code}\n{rest}"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    return done.stdout + done.stderr


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_it_runs_on_every_runtime_in_aggregates_and_over_lists(tmp_path, runtime):
    plan = project(tmp_path, function(), "twice([x, total_all])", of="twice(v)")

    table = RUNTIMES[runtime](Job(tmp_path, plan, EVENTS, ROWS))

    assert plain_columns(table, ["y"]) == {"y": [[6, 40], [None, 40], [10, 40]]}


@pytest.mark.parametrize(
    ("body", "signature", "options", "expected"),
    [
        ("pc.cast(x, pa.string())", "(x: int64) -> string", "", ["3", None, "5"]),
        ("pc.fill_null(x, 0)", "(x: int64) -> int64", "handles_null=True", [3, 0, 5]),
        ("[[v] * 2 for v in x.to_pylist()]", "(x: int64) -> list<int64>", "", [[3, 3], None, [5, 5]]),
        (
            "x ** constants['n']",
            "(x: float64, n: const int64 = 2) -> float64",
            "arrays='numpy'",
            [9, None, 25],
        ),
        ("np.where(x > 3, np.inf, x)", "(x: float64) -> float64", "arrays='numpy'", [3, None, None]),
        ("np.ma.masked_array(x > 4, x < 4)", "(x: int64) -> bool", "arrays='numpy'", [None, None, True]),
    ],
)
def test_arrays_in_and_out(tmp_path, body, signature, options, expected):
    assert results(project(tmp_path, function(body, signature, f"version=1, {options}"))) == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x / 2", "must return an array of int64: it returned float64"),
        ("pa.array(['a', 'b'])", "it returned string"),
        ("None", "it returned NoneType"),
        ("x[:1]", "returned 1 values for 2 rows"),
        ("1 // 0", r"failed: ZeroDivisionError.*ops.py:4"),
        ("np.add(x, 1, out=x)", "read-only"),
    ],
)
def test_a_failure_names_the_operator(tmp_path, body, cause):
    plan = project(tmp_path, function(body))

    with pytest.raises(OperatorError, match=rf"operator 'twice' \(version 1\) .*{cause}"):
        results(plan)


@pytest.mark.parametrize(
    ("code", "modules", "cause"),
    [
        (function(), ["opz"], "there is no .*opz.py"),
        (function(), ["ops.py"], "module's name"),
        ("import absent_package", ["ops"], "No module named 'absent_package'.*ops.py:2"),
        ("def (", ["ops"], "SyntaxError"),
        ("", ["ops"], "has no function marked"),
        (function(name="log"), ["ops"], "built-in operator has that name"),
        (function(name="twize"), ["ops"], "did you mean 'twize'"),
        (function(signature="x -> y"), ["ops"], "cannot read the signature"),
        (function(signature="(x: T) -> T"), ["ops"], "T is not a type"),
        (function(signature="(x: int64, z: int64) -> int64"), ["ops"], "too many positional"),
        (function(signature="(x: string) -> int64"), ["ops"], "use arrays='arrow'"),
        (function(signature="(x: bool) -> int64"), ["ops"], r"twice cannot take \(int64\)"),
        (function(options="version='1'"), ["ops"], "whole number"),
        (function() + function(options="version=1, name='twice'", name="b"), ["ops"], "defined twice"),
    ],
)
def test_a_mistake_is_reported_once_with_its_place(tmp_path, code, modules, cause):
    with pytest.raises(DefinitionError, match=rf"skewless.yaml:\d+: .*{cause}") as raised:
        project(tmp_path, code, modules=modules)

    assert len(raised.value.mistakes) == 1


def test_the_version_is_in_the_fingerprint_and_the_folder_is_not(tmp_path):
    first, copy = project(tmp_path / "a", function()), project(tmp_path / "b", function())
    second = project(tmp_path / "a", function("x * 3", options="version=2, arrays='numpy'"))

    assert first.fingerprint == copy.fingerprint != second.fingerprint
    assert diff_plans(first, second)[0].details == ("operator twice: was version 1, now version 2",)
    assert (results(first), results(second)) == ([6, None, 10], [9, None, 15])


def test_projects_do_not_see_each_others_operators(tmp_path):
    first, second = project(tmp_path / "a", function()), project(tmp_path / "b", function("x * 7"))

    assert (results(first), results(second)) == ([6, None, 10], [21, None, 35])
    with pytest.raises(DefinitionError, match="unknown function 'twice'"):
        project(tmp_path / "c", function(), modules=[])


def test_an_entry_point_needs_no_line_in_the_project(tmp_path, monkeypatch):
    (tmp_path / "team-1.dist-info").mkdir()
    (tmp_path / "team-1.dist-info/METADATA").write_text("Name: team\nVersion: 1\n")
    (tmp_path / "team-1.dist-info/entry_points.txt").write_text("[skewless.operators]\ntwice = team_ops\n")
    (tmp_path / "team_ops.py").write_text(HEAD + function())
    monkeypatch.syspath_prepend(tmp_path)

    assert results(project(tmp_path / "a", "", modules=[])) == [6, None, 10]


@pytest.mark.slow
def test_another_process_finds_it_again_or_says_that_it_cannot(tmp_path):
    plan = project(tmp_path, function())
    (tmp_path / "shipped").write_bytes(pickle.dumps(plan))
    (tmp_path / "saved").write_text(plan_to_json(plan))
    from_json = "plan = plan_from_json(open(sys.argv[1]).read())", tmp_path / "saved"

    assert "[6, None, 10]" in in_another_process(
        "plan = pickle.load(open(sys.argv[1], 'rb'))", tmp_path / "shipped"
    )
    assert "[6, None, 10]" in in_another_process(*from_json, PYTHONPATH=str(tmp_path))
    assert "the plan needs version 1 of the operator twice" in in_another_process(*from_json)


def test_check_recomputes_what_an_operator_served(tmp_path):
    job = Job(tmp_path, project(tmp_path, function(), "twice(total_all)"), EVENTS, ROWS)
    run("replay", tmp_path, "--scene", "s", "--rows", job.write_rows(), "--state", job.state)

    assert summary_of("check", tmp_path, "--scene", "s", "--state", job.state, "--out", tmp_path / "r")[
        "passed"
    ]


@pytest.mark.slow
def test_a_saved_plan_finds_the_old_version_that_the_module_keeps(tmp_path):
    (tmp_path / "saved").write_text(plan_to_json(project(tmp_path, function())))
    newer = function("x * 3", options="version=2, name='twice', arrays='numpy'", name="newer")
    code = "skewless.load(sys.argv[1])\nplan = plan_from_json(open(sys.argv[2]).read())"

    assert results(project(tmp_path, newer + function())) == [9, None, 15]
    assert "[6, None, 10]" in in_another_process(code, tmp_path, tmp_path / "saved")
