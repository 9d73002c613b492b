import shutil
import struct

import pyarrow.parquet as pq
import pytest

import skewless
from tests.support.cli import run, summary_of
from tests.support.onnx_models import deploy, linear
from tests.support.projects import write_project
from tests.support.training import START_MS, definitions, traffic

USER, ITEMS = {"user": "u1"}, {"item": [2, 9, 7]}


@pytest.fixture
def plan(tmp_path):
    shows = [{"ts": START_MS + 1, "request_id": "r0", "user": "u1", "item": item} for item in (7, 2)]
    data = {"items": traffic()["items"], "shows": shows, "clicks": []}
    return write_project(tmp_path / "project", definitions(model="feed.onnx"), data)


def rank_with(plan, state, weights, request_id):
    model_id = deploy(plan, linear(weights), scale="logit")
    with skewless.Online(plan, state, clock=lambda: START_MS) as online:
        online.ingest("items", traffic()["items"])
        return model_id, online.rank("feed", USER, ITEMS, k=2, request_id=request_id)


def arguments(tmp_path, out="report"):
    return tmp_path / "project", "--scene", "feed", "--state", tmp_path / "state", "--out", tmp_path / out


def test_each_winner_is_scored_again_by_the_model_that_ranked_it(plan, tmp_path):
    first, ranked = rank_with(plan, tmp_path / "state", [0.01, 0, 0], "r0")
    second, _ = rank_with(plan, tmp_path / "state", [-0.02, 0, 1], "r1")

    report = summary_of("check", *arguments(tmp_path))
    run("samples", *arguments(tmp_path, "samples"), "--until", START_MS + 10**8)

    assert report["scores"] == {
        "compared": 4,
        "mismatched": 0,
        "models": {first: 2, second: 2},
        "examples": [],
    }
    assert pq.read_table(tmp_path / "samples", columns=["item", "model_score", "model_id"]).to_pydict() == {
        "item": [2, 7],
        "model_score": ranked.scores[::-1].tolist(),
        "model_id": [first, first],
    }


def test_a_score_that_the_model_does_not_give_fails_the_check(plan, tmp_path):
    model_id, ranked = rank_with(plan, tmp_path / "state", [0.01, 0, 0], "r0")
    with skewless.Online(plan, tmp_path / "state", clock=lambda: START_MS) as online:
        served = online.request("feed", USER, ITEMS, request_id="r1")
        online.won(served, [2], {"model_score": [0.25], "model_id": [model_id]})

    report = summary_of("check", *arguments(tmp_path), status=1)

    (example,) = report["scores"]["examples"]
    assert (report["mismatched_rows"], report["scores"]["mismatched"]) == (0, 1)
    assert (example["request_id"], example["key"], example["served"]) == ("r1", {"item": 7}, 0.25)
    assert example["recomputed"] == pytest.approx(ranked.scores[0])
    assert "1 of their scores differ" in (tmp_path / "report" / "report.html").read_text()
    assert "Scores that differ: 1 of 3" in run("check", *arguments(tmp_path), status=1).stdout


def test_scores_whose_model_is_not_in_the_state_are_reported_as_unchecked(plan, tmp_path):
    rank_with(plan, tmp_path / "state", [0.01, 0, 0], "r0")
    with skewless.Online(plan, tmp_path / "state", clock=lambda: START_MS) as online:
        online.won(online.request("feed", USER, ITEMS), [0], {"model_id": ["../../project/feed"]})
    shutil.rmtree(tmp_path / "state" / "models")

    report = summary_of("check", *arguments(tmp_path))

    assert report["scores"]["compared"] == 0
    assert sum("were not checked" in warning for warning in report["warnings"]) == 2


def test_a_damaged_model_is_named_and_scores_nothing(plan, tmp_path):
    rank_with(plan, tmp_path / "state", [0.01, 0, 0], "r0")
    [path] = (tmp_path / "state" / "models").iterdir()
    path.write_bytes(path.read_bytes().replace(struct.pack("<f", 0.01), struct.pack("<f", 0.02)))

    report = summary_of("check", *arguments(tmp_path))

    assert report["scores"]["compared"] == 0
    assert any(f"{path} is damaged" in warning for warning in report["warnings"])
