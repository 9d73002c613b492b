"""Runs the service: `supervisor` opens the port and starts each `worker`, which runs the HTTP application."""

from skewless.online.service.server import supervisor

__all__ = ["supervisor"]
