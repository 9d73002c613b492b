"""Decides who may call. Reading and writing each have a bearer token, and neither grants the other right."""

import hmac
import re
from collections.abc import Mapping
from typing import Literal

from skewless.errors import InputError, ServiceError
from skewless.online.service.settings import READ_TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE, ServiceSettings

Right = Literal["read", "write"]

_VARIABLES: dict[Right, str] = {"read": READ_TOKEN_VARIABLE, "write": WRITE_TOKEN_VARIABLE}
_TOKEN = re.compile(r"[!-~]{16,}")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class Access:
    """With no token at all, every route is open. Otherwise a right without a token is denied to all."""

    def __init__(self, settings: ServiceSettings, on_loopback: bool) -> None:
        given: dict[Right, str | None] = {"read": settings.read_token, "write": settings.write_token}
        self._tokens = {right: _checked(right, token) for right, token in given.items() if token is not None}
        if self._tokens and settings.no_auth:
            raise InputError("--no-auth was given, and so was a token; drop one of the two")
        if not (self._tokens or on_loopback or settings.no_auth):
            raise InputError(
                f"{settings.host!r} is not a loopback address: set {READ_TOKEN_VARIABLE} and "
                f"{WRITE_TOKEN_VARIABLE}, or pass --no-auth to let in anyone who can reach it"
            )
        if len(set(self._tokens.values())) < len(self._tokens):
            raise InputError(f"{READ_TOKEN_VARIABLE} and {WRITE_TOKEN_VARIABLE} must differ")
        self._is_for_loopback_only = not (self._tokens or settings.no_auth)
        self._own_host = settings.host.lower()

    @property
    def needs_tokens(self) -> bool:
        return bool(self._tokens)

    def check(self, right: Right, headers: Mapping[str, str]) -> None:
        """Raises 401 or 403 unless the caller has the right. Header names are in lower case."""
        if not self._tokens:
            # Any page that is open in a browser can post to loopback, but the browser then sends `Origin`.
            if "origin" in headers:
                raise ServiceError(403, "a service without tokens takes no requests from web pages")
            return
        scheme, _, token = headers.get("authorization", "").encode().partition(b" ")
        held = [name for name, known in self._tokens.items() if hmac.compare_digest(token.strip(), known)]
        if scheme.lower() != b"bearer" or not held:
            raise ServiceError(401, f"send the {right} token, as `Authorization: Bearer TOKEN`")
        if right not in held:
            raise ServiceError(403, f"this route needs the {right} token, not the {held[0]} token")

    def check_page(self, headers: Mapping[str, str]) -> None:
        """Checks a GET and its `Host`, since a web page whose name resolves to loopback sends no `Origin`."""
        self.check("read", headers)
        host = headers.get("host", "localhost")
        is_own = _LOOPBACK_HOST.fullmatch(host) or host.lower().partition(":")[0] == self._own_host
        if self._is_for_loopback_only and not is_own:
            raise ServiceError(403, "Host is not a loopback address: behind a proxy, set tokens or --no-auth")


def _checked(right: Right, token: str) -> bytes:
    if not _TOKEN.fullmatch(token := token.strip()):
        raise InputError(
            f"{_VARIABLES[right]} must be 16 or more ASCII characters without spaces; "
            "`openssl rand -hex 32` makes one"
        )
    return token.encode()
