"""TODO"""

from skewless.online.service.http.app import App
from skewless.online.service.http.connection import Connection, allow_many_connections

__all__ = ["App", "Connection", "allow_many_connections"]
