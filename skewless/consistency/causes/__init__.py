"""Why a served value differs: each cause is proved by recomputing under it and getting the served value."""

from skewless.consistency.causes.events import Events
from skewless.consistency.causes.lag import lags
from skewless.consistency.causes.part_records import PartRecords
from skewless.consistency.causes.part_trials import Trials
from skewless.consistency.causes.records import Records
from skewless.consistency.causes.stored import read_group
from skewless.consistency.causes.tracing import Blame, Cases, Root, Tracer

__all__ = [
    "Blame",
    "Cases",
    "Events",
    "PartRecords",
    "Records",
    "Root",
    "Tracer",
    "Trials",
    "lags",
    "read_group",
]
