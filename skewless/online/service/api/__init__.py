"""What the service does, apart from any protocol.

A protocol checks the caller with `access`, makes a `call_context`, and runs one of the `handlers` on one of
the `work_queues`. The handler serves from one of the open `plans`.
"""

from skewless.online.service.api.access import Access, Right
from skewless.online.service.api.call_context import CallContext
from skewless.online.service.api.handlers import FeaturesResult, Handlers, as_refusal
from skewless.online.service.api.plans import Plans
from skewless.online.service.api.work_queues import SMALL_BODY_BYTES, WorkQueue, make_queues

__all__ = [
    "SMALL_BODY_BYTES",
    "Access",
    "CallContext",
    "FeaturesResult",
    "Handlers",
    "Plans",
    "Right",
    "WorkQueue",
    "as_refusal",
    "make_queues",
]
