"""Lets the one worker that a probe or a scrape reaches ask the others, so that it can answer for all."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

_TIMEOUT_S = 2.0


class Peers:
    """Each worker listens on a Unix socket in the private `folder`, and replies to questions in JSON."""

    def __init__(self, folder: Path, workers: int, number: int) -> None:
        self.number = number
        self._paths = [folder / str(each) for each in range(workers)]
        self._replies: dict[str, Callable[[], object]] = {}

    def reply_to(self, question: str, reply: Callable[[], object]) -> None:
        self._replies[question] = reply

    async def listen(self) -> None:
        if len(self._paths) > 1:
            self._paths[self.number].unlink(missing_ok=True)
            self._server = await asyncio.start_unix_server(self._reply, self._paths[self.number])

    async def ask(self, question: str) -> dict[int, Any]:
        """Returns each worker's reply by its number, with None for a worker that did not reply in time."""
        replies = await asyncio.gather(*(self._ask(number, question) for number in range(len(self._paths))))
        return dict(enumerate(replies))

    async def _ask(self, number: int, question: str) -> Any:
        if number == self.number:
            return self._replies[question]()
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                reader, writer = await asyncio.open_unix_connection(self._paths[number])
                with closing(writer):
                    writer.write(f"{question}\n".encode())
                    return orjson.loads(await reader.read())
        except (OSError, orjson.JSONDecodeError):
            return None

    async def _reply(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            if reply := self._replies.get((await reader.readline()).decode().strip()):
                writer.write(orjson.dumps(reply()))
