"""The processes that listen, and what keeps them healthy under load."""

from skewless.online.service.server import supervisor

__all__ = ["supervisor"]
