import numpy as np
import pyarrow as pa
import pytest

import skewless
from tests.support.onnx_models import deploy, linear
from tests.support.service import Service
from tests.support.training import project, traffic
from tests.support.waiting import eventually

BODY = {"request_id": "r", "request": {"user": "u1"}, "candidates": {"item": [2, 9, 7]}, "k": 2}


@pytest.mark.slow
def test_the_service_ranks_with_each_new_model_and_needs_no_restart(tmp_path):
    plan = project(tmp_path / "project", model="feed.onnx")
    with Service(tmp_path / "project", tmp_path / "state") as service, skewless.Client(service.url) as client:
        client.ingest("items", traffic()["items"])
        early = service.post("scenes/feed/rank", BODY)
        first = deploy(plan, linear([1, 0, 0]))
        answer = service.post("scenes/feed/rank", BODY).json
        second = deploy(plan, linear([-1, 0, 0]))
        eventually(lambda: service.metric("model_info", model=second))
        ranking = client.rank("feed", BODY["request"], pa.table(BODY["candidates"]), k=2, request_id=7)
        refused = [service.post("scenes/feed/rank", BODY | {"k": k}) for k in (0, "2", True)]
        unknown = service.post("scenes/ads/rank", BODY)
        paths = service.get("/openapi.json").json["paths"]

    assert (early.status, unknown.status) == (503, 404)
    assert "no model yet" in early.json["error"]
    assert (answer["request_id"], answer["model_id"], answer["winners"]) == ("r", first, [2, 0])
    assert answer["scores"] == np.array([68, 19.5], np.float32).tolist()
    assert (ranking.request_id, ranking.model_id, ranking.winners.tolist()) == ("7", second, [1, 0])
    assert {(reply.status, reply.json["field"]) for reply in refused} == {(422, "k")}
    described = paths["/v1/scenes/feed/rank"]["post"]["responses"]["200"]["content"]["application/json"]
    assert described["schema"]["properties"].keys() == answer.keys()
