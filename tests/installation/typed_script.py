"""A user's script, for mypy alone. Were the package untyped, every assertion and ignore here would fail."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import skewless

plan = skewless.load("project")
assert_type(plan, skewless.Plan)
assert_type(plan.fingerprint, str)

with skewless.Online(plan, "state", log_to=skewless.KafkaLog("broker:9092", "logs")) as online:
    served = online.request("feed", {"user_id": "u1"}, {"item_id": [7, 8]})
    assert_type(served, skewless.Served)
    assert_type(served.dense, NDArray[np.float32])
    assert_type(online.rank("feed", {}), skewless.Ranked)
    online.won("r1")  # type: ignore[arg-type]

feed = skewless.Feed("samples")
assert_type(feed.spec, skewless.ModelSpec)
assert_type(skewless.save_model("in.onnx", "out.onnx", feed.spec), str)
for batch in feed:
    assert_type(batch.labels["clicked"], NDArray[np.float32])
for streamed in skewless.TopicFeed("broker:9092", "samples"):
    assert_type(streamed, skewless.Batch)

try:
    assert_type(skewless.Client("http://127.0.0.1:8000").tensors("feed", {}).sparse, NDArray[np.int64])
except skewless.ServiceError as error:
    assert_type(error.status, int)


@skewless.operator("(x: float64) -> float64", version=1, arrays="numpy")
def halved(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return x / 2


assert_type(halved(np.ones(1)), NDArray[np.float64])
skewless.backfill("project", "feed", "rows.csv")  # type: ignore[arg-type]
skewless.Spark(None, task_bytes="1g")  # type: ignore[arg-type]
skewless.Offline(plan)  # type: ignore[attr-defined]
