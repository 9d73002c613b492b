"""The routes under /v1, and who may call them."""

from skewless.online.service.api.access import Access
from skewless.online.service.api.openapi import openapi_document
from skewless.online.service.api.plans import Plans
from skewless.online.service.api.routes import ROUTES, Route

__all__ = ["ROUTES", "Access", "Plans", "Route", "openapi_document"]
