"""Runs every case of every YAML file in this folder on every runtime. README.md gives their form."""

import time
from pathlib import Path

import pytest
import yaml

import skewless
from skewless.offline.lookup.history import History
from skewless.offline.samples.build import build_samples
from tests.support.engines import assert_same_in_parts
from tests.support.projects import write_project
from tests.support.runtimes import RUNTIMES, SCENE, SERVING_RUNTIMES, Job, plain_columns, spelled_out

# The cases' small times fall in 1970, and some are meant to match nothing or to pass a cap.
pytestmark = pytest.mark.filterwarnings("ignore::skewless.SkewlessWarning")

FILES = {
    path.stem: yaml.safe_load(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.yaml"))
}
FEATURE_CASES = [
    pytest.param(case, id=f"{file}.{name}")
    for file, cases in FILES.items()
    if "defs" not in cases
    for name, case in cases.items()
]
SAMPLE_CASES = [
    pytest.param(content["defs"], case, id=f"{file}.{name}")
    for file, content in FILES.items()
    if "defs" in content
    for name, case in content["cases"].items()
]
# Spelled as POSIX rules, which need no zone database. The second is Newfoundland's.
MACHINE_ZONES = {"utc": "UTC0", "elsewhere": "NST3:30NDT,M3.2.0,M11.1.0"}


@pytest.fixture(autouse=True, params=MACHINE_ZONES.values(), ids=MACHINE_ZONES)
def machine_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def records(table: list[list]) -> list[dict]:
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def with_defaults(source: dict) -> dict:
    if "union" in source:
        return source
    full = {"kind": "events", "time": {"column": "t", "unit": "ms"}, **source}
    return {key: value for key, value in full.items() if value is not None}


def job_of(folder: Path, definitions: dict, tables: dict, case: dict) -> Job:
    leaves = [name for name, source in definitions["sources"].items() if "union" not in source]
    data = {name: records(tables.get(name, [])) for name in leaves}
    return Job(folder, write_project(folder, definitions, data), data, records(case.get("rows", [])))


def feature_job(folder: Path, case: dict) -> Job:
    sources = {"src": case["source"], **case.get("sources", {})}
    scene = {"request": case.get("request", {"k": "string"}), "features": list(case["expect"])}
    definitions = {
        "sources": {name: with_defaults(source) for name, source in sources.items()},
        "groups": {"g": {"source": "src", "key": ["k"], **case["group"]}, **case.get("groups", {})},
        "features": case.get("features", {}),
        "scenes": {SCENE: scene | case.get("scene", {})},
    }
    return job_of(folder, definitions, {"src": case.get("data", []), **case}, case)


def sample_job(folder: Path, defs: dict, case: dict) -> Job:
    definitions = {
        **defs,
        "sources": defs["sources"] | case.get("sources", {}),
        "groups": defs["groups"] | case.get("groups", {}),
        "scenes": {SCENE: defs["scenes"][SCENE] | case.get("scene", {})},
    }
    return job_of(folder, definitions, case, case)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("case", FEATURE_CASES)
def test_features(tmp_path, case, runtime):
    table = RUNTIMES[runtime](feature_job(tmp_path, case))

    assert spelled_out(plain_columns(table, case["expect"])) == spelled_out(case["expect"])


@pytest.mark.parametrize("runtime", SERVING_RUNTIMES)
@pytest.mark.parametrize(("defs", "case"), SAMPLE_CASES)
def test_samples(tmp_path, defs, case, runtime):
    job = sample_job(tmp_path, defs, case)
    state = job.state if case.get("logs", True) else None
    if state:
        SERVING_RUNTIMES[runtime](job)

    samples = build_samples(
        job.plan, SCENE, History(job.plan), state=state, until_ms=case["until"], labels=case.get("labels")
    )

    if runtime == "online":
        assert_same_in_parts(samples, tmp_path, job.plan, SCENE, state, case["until"], case.get("labels"))
    order = ["request_id", *job.scene.key, "request_time"]
    table = samples.table.sort_by([(name, "ascending") for name in order])
    assert spelled_out(plain_columns(table, case["expect"])) == spelled_out(case["expect"])
    assert {reason: n for reason, n in samples.summary["left_out"].items() if n} == case["left_out"]
    backfilled = skewless.backfill(job.plan, SCENE, table.select([*job.scene.columns, "request_time"]))
    assert plain_columns(table, job.scene.features) == plain_columns(backfilled, job.scene.features)
