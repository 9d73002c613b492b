"""Reads a connection's secrets from the environment, and takes them out of a driver's messages."""

import os
import re
from urllib.parse import unquote

from skewless.errors import InputError
from skewless.feature_defs.parsing.schema import FROM_ENVIRONMENT

_WORD = re.compile(r"[^\W_]+")
_ADDRESS_WORDS = {"postgresql", "host", "port", "user", "password", "dbname", "sslmode"}


class Credentials:
    """The values that one connection has taken from the environment."""

    def __init__(self) -> None:
        self._words: set[str] = set()

    def resolved(self, setting: str) -> str:
        """Returns the setting itself or, for `env:NAME`, the value of that variable."""
        if not setting.startswith(FROM_ENVIRONMENT):
            return setting
        name = setting.removeprefix(FROM_ENVIRONMENT)
        if not (value := os.environ.get(name)):
            raise InputError(f"the database's settings name the variable {name}, which is not set")
        self._words |= {*_WORD.findall(f"{value} {unquote(value)}")} - _ADDRESS_WORDS
        return value

    def hidden_in(self, message: str, shortest: int = 1) -> str:
        """Replaces each word that those values have with `***`, unless it is shorter than `shortest`.

        Hiding the password alone would not do. A driver that misreads an address, because its password has
        an `@` or a space, quotes a piece of that password as a host or a keyword.
        """
        hidden = {word for word in self._words if len(word) >= shortest}
        return _WORD.sub(lambda word: "***" if word[0] in hidden else word[0], message)
