"""The routes under /v1, and who may call them."""

from skewless.online.service.api.access import Access
from skewless.online.service.api.openapi import openapi_document
from skewless.online.service.api.plans import Plans
from skewless.online.service.api.routes import ROUTES, ApiRoute

__all__ = ["ROUTES", "Access", "ApiRoute", "Plans", "openapi_document"]
