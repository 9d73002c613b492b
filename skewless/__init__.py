"""Features and training samples for ranking models, the same offline and online.

The names in `__all__` are the whole Python interface. Modules below this one may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from skewless.errors import (
    DefinitionError,
    InputError,
    SkewlessError,
    SkewlessWarning,
    StateError,
    StoreUnavailable,
)

if TYPE_CHECKING:
    from skewless.feature_defs.compile import load
    from skewless.feature_defs.plan import Plan
    from skewless.offline.backfill import backfill
    from skewless.online.sdk import Online
    from skewless.online.served import Served
    from skewless.pipelines.operators.user_functions import operator

__all__ = [
    "DefinitionError",
    "InputError",
    "Online",
    "Plan",
    "Served",
    "SkewlessError",
    "SkewlessWarning",
    "StateError",
    "StoreUnavailable",
    "backfill",
    "load",
    "operator",
]

# Imported on first use, so that the command line starts without NumPy, Arrow or RocksDB.
_MODULES = {
    "Online": "online.sdk",
    "Plan": "feature_defs.plan",
    "Served": "online.served",
    "backfill": "offline.backfill",
    "load": "feature_defs.compile",
    "operator": "pipelines.operators.user_functions",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'skewless' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"skewless.{_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__
