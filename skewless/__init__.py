"""Features and training samples for ranking models, the same offline and online.

`load` compiles a project's definitions into a `Plan`. `backfill` computes its features for past rows, and
`Online` serves them in your process, as `Client` does over HTTP. `Feed` reads training samples as a model's
input. Every error that is raised on purpose is a `SkewlessError`.

>>> plan = skewless.load(".")
>>> skewless.backfill(plan, "feed", "data/requests.csv").column_names[-2:]
['device_x_category', 'seen_before']

The names in `__all__` are the whole Python interface. Modules below this one may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from skewless.errors import (
    DefinitionError,
    InputError,
    ModelError,
    OperatorError,
    ServiceError,
    SkewlessError,
    SkewlessWarning,
    StateError,
    StoreUnavailable,
    StreamError,
)

if TYPE_CHECKING:
    from skewless.feature_defs.compiler.passes import load
    from skewless.feature_defs.plan.records import Plan
    from skewless.jobs.streaming.topic_feed import TopicFeed
    from skewless.offline.backfill.features import backfill, backfill_group
    from skewless.offline.feed.batch import Batch
    from skewless.offline.feed.reader import Feed
    from skewless.offline.spark_jobs import Spark
    from skewless.online.ranking.ranker import Ranked
    from skewless.online.ranking.saving import save_model
    from skewless.online.sdk import Online
    from skewless.online.service.client import Client
    from skewless.online.serving.served import Served
    from skewless.online.stage_logs.kafka_destination import KafkaLog
    from skewless.pipelines.operators.framework.user_functions import operator
    from skewless.pipelines.specs.model_spec import ModelSpec

__all__ = [
    "Batch",
    "Client",
    "DefinitionError",
    "Feed",
    "InputError",
    "KafkaLog",
    "ModelError",
    "ModelSpec",
    "Online",
    "OperatorError",
    "Plan",
    "Ranked",
    "Served",
    "ServiceError",
    "SkewlessError",
    "SkewlessWarning",
    "Spark",
    "StateError",
    "StoreUnavailable",
    "StreamError",
    "TopicFeed",
    "backfill",
    "backfill_group",
    "load",
    "operator",
    "save_model",
]

# Imported on first use, so that the command line starts without NumPy, Arrow or RocksDB.
_MODULES = {
    "Batch": "offline.feed.batch",
    "Client": "online.service.client",
    "Feed": "offline.feed.reader",
    "KafkaLog": "online.stage_logs.kafka_destination",
    "ModelSpec": "pipelines.specs.model_spec",
    "Online": "online.sdk",
    "Plan": "feature_defs.plan.records",
    "Ranked": "online.ranking.ranker",
    "Served": "online.serving.served",
    "Spark": "offline.spark_jobs",
    "TopicFeed": "jobs.streaming.topic_feed",
    "backfill": "offline.backfill.features",
    "backfill_group": "offline.backfill.features",
    "load": "feature_defs.compiler.passes",
    "operator": "pipelines.operators.framework.user_functions",
    "save_model": "online.ranking.saving",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'skewless' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"skewless.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__
