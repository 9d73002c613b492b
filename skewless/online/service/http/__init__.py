"""The HTTP protocol over the handlers of `api`.

`connection` parses HTTP, `app` routes the request, and `uploads` receives its body. One of the `endpoints`
then calls its handler, and `responses` encodes the result. `openapi` describes the routes, with the types of
`scene_messages`.
"""

from skewless.online.service.http.app import HttpApp
from skewless.online.service.http.connection import Connection, allow_many_connections

__all__ = ["Connection", "HttpApp", "allow_many_connections"]
