"""The routes under /v1, and who may call them."""

from skewless.online.service.api.access import Access, Right
from skewless.online.service.api.handlers import LAYOUTS, MAX_REQUEST_ID_CHARACTERS, ROUTES, ApiRoute
from skewless.online.service.api.plans import Plans
from skewless.online.service.api.work_queues import SMALL_BODY_BYTES, Lane, LookupLane

__all__ = [
    "LAYOUTS",
    "MAX_REQUEST_ID_CHARACTERS",
    "ROUTES",
    "SMALL_BODY_BYTES",
    "Access",
    "ApiRoute",
    "Lane",
    "LookupLane",
    "Plans",
    "Right",
]
