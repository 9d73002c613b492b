import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import skewless
from skewless import DefinitionError, InputError, ModelError
from tests.support.onnx_models import deploy, graph_model, linear
from tests.support.training import START_MS, project, traffic
from tests.support.waiting import eventually

USER, ITEMS = {"user": "u1"}, {"item": [2, 9, 7, 0, 8]}
BY_PRICE, BY_CHEAPNESS = linear([1, 0, 0]), linear([-1, 0, 0])
TWO_HEADS = linear(np.eye(3)[:, :2], last="Sigmoid")  # On nulls, each head gives 0.5.
TWO_OUTPUTS = linear([1, 0, 0])
TWO_OUTPUTS.graph.node.append(onnx.helper.make_node("Neg", ["score"], ["other"]))
TWO_OUTPUTS.graph.output.append(onnx.helper.make_tensor_value_info("other", TensorProto.FLOAT, None))


@pytest.fixture
def plan(tmp_path):
    return project(tmp_path / "project", model="models/feed.onnx")


def opened(plan, tmp_path):
    online = skewless.Online(plan, tmp_path / "state", clock=lambda: START_MS + 60_000)
    for source in "items", "clicks":
        online.ingest(source, traffic()[source])
    return online


def test_the_best_win_and_ties_keep_their_order(plan, tmp_path):
    model_id = deploy(plan, BY_PRICE)

    with opened(plan, tmp_path) as online:
        ranked = online.rank("feed", USER, ITEMS, k=2, request_id="r")
        whole = online.rank("feed", USER, ITEMS)
        nothing = online.rank("feed", USER, {"item": []}, k=3)

    assert (ranked.winners.tolist(), ranked.model_id, ranked.request_id) == ([2, 0], model_id, "r")
    assert ranked.scores.tolist() == ranked.served.dense[[2, 0], 0].tolist()
    assert (whole.winners.tolist(), nothing.winners.tolist()) == ([2, 0, 3, 1, 4], [])


@pytest.mark.parametrize("scale", ["raw", "probability", "logit"])
def test_a_score_that_is_not_finite_comes_last(tmp_path, scale):
    plan = project(tmp_path / "project", model="m.onnx", negatives={"label": "clicked", "rate": 0.1})
    deploy(plan, linear([1, 0, 0], last="Reciprocal"), scale=scale, weighted=False)

    with opened(plan, tmp_path) as online:
        ranked = online.rank("feed", USER, ITEMS)

    assert ranked.winners.tolist() == [3, 0, 2, 1, 4]
    assert np.isnan(ranked.scores).tolist() == [False, False, False, True, True]


def test_a_model_gets_ids_and_lists_as_they_are_served(plan, tmp_path):
    nodes = [
        ("Gather", ["clicked_ids.offsets", "one"], "length", {}),
        ("Slice", ["clicked_ids.values", "zero", "length"], "first", {}),
        ("ReduceSum", ["first"], "of_list", {}),
        ("ReduceSum", ["sparse", "one"], "of_ids", {}),
        ("Add", ["of_ids", "of_list"], "sum", {}),
        ("Cast", ["sum"], "score", {"to": TensorProto.FLOAT}),
    ]
    inputs = dict.fromkeys(["clicked_ids.values", "clicked_ids.offsets"], (TensorProto.INT64, [None]))
    inputs["sparse"] = TensorProto.INT64, ["rows", 2]
    deploy(plan, graph_model(nodes, inputs, {"zero": np.array([0]), "one": np.array([1])}))

    with opened(plan, tmp_path) as online:
        ranked = online.rank("feed", USER, ITEMS)

    values, offsets = ranked.served.lists["clicked_ids"]
    expected = ranked.served.sparse.sum(axis=1) + values[: offsets[1]].sum()
    assert offsets[1] > 0
    assert ranked.scores.tolist() == expected[ranked.winners].tolist()


@pytest.mark.parametrize(
    ("options", "last", "expected"),
    [
        ({"scale": "probability", "weighted": False}, "Sigmoid", 1 / 11),
        ({"scale": "logit", "weighted": False}, "Identity", 1 / 11),
        ({"scale": "probability", "weighted": True}, "Sigmoid", 0.5),
        ({"scale": "logit", "weighted": True}, "Identity", 0.5),
        ({"scale": "raw"}, "Identity", 0),
    ],
)
def test_even_odds_among_a_tenth_of_the_negatives_are_one_to_ten(tmp_path, options, last, expected):
    plan = project(tmp_path / "project", model="m.onnx", negatives={"label": "clicked", "rate": 0.1})
    deploy(plan, linear([0] * 5, "matrix", last=last), **options)

    with opened(plan, tmp_path) as online:
        assert online.rank("feed", USER, ITEMS, k=1).scores == pytest.approx([expected])
    with pytest.raises(InputError, match="pass weighted=True or weighted=False"):
        deploy(plan, BY_PRICE, scale="logit")


def test_a_model_of_other_definitions_is_refused_at_load(plan, tmp_path):
    deploy(plan, BY_PRICE)
    changed = project(tmp_path / "project", {"is_cheap": "price < 11"}, model="models/feed.onnx")
    with pytest.raises(ModelError, match=r"feed\.onnx is refused.*'is_cheap' has another definition"):
        skewless.Online(changed, tmp_path / "state")

    fewer = project(tmp_path / "project", model="models/feed.onnx", listed=["price", "is_cheap"])
    with pytest.raises(ModelError, match="'item_clicks_1d' is missing"):
        skewless.Online(fewer, tmp_path / "state")


def test_a_model_keeps_its_own_columns_when_the_scene_gains_or_reorders_features(plan, tmp_path):
    deploy(plan, BY_PRICE)
    listed = ["half", "is_cheap", "item_clicks_1d", "price"]
    grown = project(tmp_path / "project", {"half": "-price / 2"}, model="models/feed.onnx", listed=listed)

    with opened(grown, tmp_path) as online:
        ranked = online.rank("feed", USER, ITEMS, k=2)

    assert ranked.scores.tolist() == ranked.served.dense[[2, 0], 3].tolist()


def test_a_new_model_swaps_in_under_load_and_a_bad_one_does_not(plan, tmp_path):
    with opened(plan, tmp_path) as online, ThreadPoolExecutor(2) as pool:
        with pytest.raises(ModelError, match="has no model yet"):
            online.rank("feed", USER, ITEMS)
        first, seen, stop = deploy(plan, BY_PRICE), set(), threading.Event()

        def keep_ranking():
            while not stop.wait(0.002):
                ranked = online.rank("feed", USER, ITEMS, k=1)
                seen.add((ranked.model_id, *ranked.winners.tolist()))

        load = [pool.submit(keep_ranking) for _ in range(2)]
        try:
            eventually(lambda: seen)
            second = deploy(plan, BY_CHEAPNESS)
            eventually(lambda: len(seen) > 1)
            Path(plan.models["feed"]).write_bytes(b"half a model")
            eventually(lambda: online.stats()["models"]["feed"]["refusal"])
        finally:
            stop.set()

        assert [future.exception() for future in load] == [None, None]
        assert seen == {(first, 2), (second, 1)}
        assert online.rank("feed", USER, ITEMS).model_id == second


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (linear([1, 0]), {}, "failed on 3 rows"),
        (linear([1, 0, 0], rows=1), {}, "failed on 3 rows"),
        (linear([1, 0, 0], "Dense"), {}, "did you mean 'dense'"),
        (linear([1, 0], "sparse"), {}, r"'sparse' is tensor\(float\), not tensor\(int64\)"),
        (linear(np.eye(3)), {}, r"shape \(3, 3\)"),
        (linear(np.ones((3, 2))), {"scale": "logit"}, "two logits"),
        (TWO_HEADS, {"scale": "probability"}, "not the probabilities of two classes"),
        (linear([[1, -1], [0, 0], [0, 0]]), {"scale": "raw"}, "not the probabilities of two classes"),
        (TWO_OUTPUTS, {}, "one of 'score', 'other'. If it has several task heads"),
        (BY_PRICE, {"output": "ctr"}, "one of 'score'"),
        (b"\xff", {}, "cannot be read as ONNX"),
        (object(), {}, "export it to ONNX first"),
    ],
)
def test_a_model_that_could_not_serve_is_not_saved(plan, model, options, message):
    with pytest.raises(ModelError, match=message):
        deploy(plan, model, **options)

    assert not Path(plan.models["feed"]).exists()


def test_two_classes_are_ranked_by_the_second(plan, tmp_path):
    deploy(plan, linear([[0, 0.01], [0, 0], [0, 0]], last="Softmax"), scale="probability")

    with opened(plan, tmp_path) as online:
        ranked = online.rank("feed", USER, ITEMS, k=2)

    assert ranked.winners.tolist() == [2, 0]
    assert ranked.scores == pytest.approx(1 / (1 + np.exp(-0.01 * ranked.served.dense[[2, 0], 0])))


def test_two_task_heads_are_refused_at_load_whoever_saved_them(plan, tmp_path):
    deploy(plan, BY_PRICE, scale="probability")
    model = onnx.ModelProto.FromString(TWO_HEADS.SerializeToString())
    model.metadata_props.extend(onnx.load(plan.models["feed"]).metadata_props)
    onnx.save(model, plan.models["feed"])

    with pytest.raises(ModelError, match=r"is refused.*several task heads"):
        skewless.Online(plan, tmp_path / "state")


def test_heads_that_part_only_on_real_rows_fail_the_request(plan, tmp_path):
    """The second head moves only for ids above 1, which no made-up row has."""
    nodes = [
        ("Cast", ["sparse"], "ids", {"to": TensorProto.FLOAT}),
        ("Sub", ["ids", "one"], "above", {}),
        ("Relu", ["above"], "logits", {}),
        ("Sigmoid", ["logits"], "score", {}),
    ]
    inputs = {"sparse": (TensorProto.INT64, ["rows", 2])}
    deploy(plan, graph_model(nodes, inputs, {"one": np.ones((), np.float32)}), scale="probability")

    with opened(plan, tmp_path) as online, pytest.raises(ModelError, match="several task heads"):
        online.rank("feed", USER, ITEMS)


def test_scores_above_one_keep_their_order_when_probabilities_are_corrected(tmp_path):
    plan = project(tmp_path / "project", model="m.onnx", negatives={"label": "clicked", "rate": 0.1})
    deploy(plan, BY_PRICE, scale="probability", weighted=False)

    with opened(plan, tmp_path) as online:
        assert online.rank("feed", USER, ITEMS).winners.tolist() == [2, 0, 3, 1, 4]


@pytest.mark.parametrize(
    ("card", "message"), [(None, "skewless.save_model"), ("[]", "damaged"), ('{"format": 2}', "upgrade")]
)
def test_a_file_without_a_sound_spec_is_refused(tmp_path, card, message):
    plan, model = project(tmp_path, model="m.onnx"), linear([1, 0, 0])
    onnx.helper.set_model_props(model, {"skewless": card} if card else {})
    onnx.save(model, tmp_path / "m.onnx")

    with pytest.raises(ModelError, match=message):
        skewless.Online(plan, tmp_path / "state")


def test_mistakes_are_named(plan, tmp_path, monkeypatch):
    with pytest.raises(DefinitionError, match="'model_score' is already a column that the scene's model"):
        project(tmp_path / "clash", model="m.onnx", win={"model_score": "float64"})
    with opened(project(tmp_path / "plain"), tmp_path) as online:
        with pytest.raises(InputError, match="names no `model`"):
            online.rank("feed", USER, ITEMS)
        with pytest.raises(InputError, match="`k` must be a whole number from 1 up"):
            online.rank("feed", USER, ITEMS, k=0)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install '\.\[onnx\]'"):
        deploy(plan, BY_PRICE)
