"""Features and training samples for ranking models, the same offline and online.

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
    from skewless.feature_defs.compile import load
    from skewless.feature_defs.plan import Plan
    from skewless.jobs.stream.topic_feed import TopicFeed
    from skewless.offline.backfill import backfill
    from skewless.offline.feed.batch import Batch
    from skewless.offline.feed.feed import Feed
    from skewless.offline.scale.dataframes import Spark
    from skewless.online.kafka.destination import KafkaLog
    from skewless.online.ranking.ranker import Ranked
    from skewless.online.ranking.saving import save_model
    from skewless.online.sdk import Online
    from skewless.online.served import Served
    from skewless.online.service.client import Client
    from skewless.pipelines.model_spec import ModelSpec
    from skewless.pipelines.operators.user_functions import operator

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
    "load",
    "operator",
    "save_model",
]

# Imported on first use, so that the command line starts without NumPy, Arrow or RocksDB.
_MODULES = {
    "Batch": "offline.feed.batch",
    "Client": "online.service.client",
    "Feed": "offline.feed.feed",
    "KafkaLog": "online.kafka.destination",
    "ModelSpec": "pipelines.model_spec",
    "Online": "online.sdk",
    "Plan": "feature_defs.plan",
    "Ranked": "online.ranking.ranker",
    "Served": "online.served",
    "Spark": "offline.scale.dataframes",
    "TopicFeed": "jobs.stream.topic_feed",
    "backfill": "offline.backfill",
    "load": "feature_defs.compile",
    "operator": "pipelines.operators.user_functions",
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
