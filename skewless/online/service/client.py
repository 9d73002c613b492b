"""`skewless.Client`: the service from Python, with the calls of `Online`."""

import http.client
import selectors
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlsplit

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from skewless.errors import InputError, ServiceError
from skewless.online.service.encoding import ARROW, JSON, to_json
from skewless.online.service.messages import arrow_stream
from skewless.pipelines.execution import Ragged, one_float_matrix
from skewless.pipelines.intake import streamed_table
from skewless.pipelines.intake.values import roomy_type

_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


@dataclass(frozen=True)
class Answer:
    """What every answer says of its request. `Client.won` takes it."""

    scene: str
    request_id: str
    token: str
    plan: str
    request_time_ms: int
    degraded: bool


@dataclass(frozen=True)
class FeaturesAnswer(Answer):
    _table: pa.Table

    def to_arrow(self) -> pa.Table:
        """Every feature, in its own type."""
        return self._table


@dataclass(frozen=True)
class Tensors(Answer):
    """The same as those of `Served`."""

    dense: NDArray[np.float32]
    sparse: NDArray[np.int64]
    lists: dict[str, Ragged]
    dense_names: tuple[str, ...]
    sparse_names: tuple[str, ...]

    @property
    def matrix(self) -> NDArray[np.float32]:
        return one_float_matrix(self.dense, self.sparse)


@dataclass(frozen=True)
class Ranking:
    """The winners' places in the request, best first, with their scores and the model that gave them."""

    request_id: str
    winners: NDArray[np.int64]
    scores: NDArray[np.float64]
    model_id: str
    degraded: bool


class Client:
    """Threads may share it. It keeps its connections open, and never sends a request twice.

    With `plan`, a fingerprint, lookups are served under that plan or refused.
    """

    def __init__(
        self, url: str, *, token: str | None = None, plan: str | None = None, timeout_s: float = 30.0
    ) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in _CONNECTIONS or not self._url.hostname:
            raise InputError(f"{url!r} is not a URL such as http://127.0.0.1:8000")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._plan = plan
        self._timeout_s = timeout_s
        self._idle: list[http.client.HTTPConnection] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def features(
        self,
        scene: str,
        request: Mapping[str, object],
        candidates: object = None,
        *,
        request_id: str | int | None = None,
    ) -> FeaturesAnswer:
        """Every feature in its own type. `candidates` is a dict of lists or arrays, or a table."""
        about, table = self._look_up(scene, "features", request, candidates, request_id)
        return FeaturesAnswer(**about, _table=table.replace_schema_metadata())

    def tensors(
        self,
        scene: str,
        request: Mapping[str, object],
        candidates: object = None,
        *,
        request_id: str | int | None = None,
    ) -> Tensors:
        """The model's input."""
        about, table = self._look_up(scene, "tensors", request, candidates, request_id)
        shared, own = table["request"][0], table["candidates"][0]
        rows = own["rows"].as_py()
        lists = {name: _ragged(value) for name, value in own["lists"].items()}
        for name, value in shared["lists"].items():
            values = _numbers(value["values"])
            lists[name] = Ragged(np.tile(values, rows), np.arange(rows + 1) * len(values))
        return Tensors(
            **about,
            dense=_whole(shared["dense"], own["dense"], rows),
            sparse=_whole(shared["sparse"], own["sparse"], rows),
            lists=lists,
            dense_names=tuple(table["dense_names"][0].as_py()),
            sparse_names=tuple(table["sparse_names"][0].as_py()),
        )

    def rank(
        self,
        scene: str,
        request: Mapping[str, object],
        candidates: object = None,
        *,
        k: int | None = None,
        request_id: str | int | None = None,
    ) -> Ranking:
        """The best `k` by the scene's model, which the service logs as the winners."""
        fields = {"request_id": request_id, "request": request, "plan": self._plan, "k": k}
        found = orjson.loads(
            self._post(f"scenes/{quote(scene)}/rank", fields, "candidates", candidates, JSON)
        )
        winners, scores = np.array(found["winners"], np.int64), np.array(found["scores"], np.float64)
        return Ranking(found["request_id"], winners, scores, found["model_id"], found["degraded"])

    def won(
        self, answer: Answer, winners: Sequence[int] | np.ndarray, values: Mapping[str, object] | None = None
    ) -> None:
        """Logs which candidates won, by their places. It is safe to send again."""
        fields = {"request_id": answer.request_id, "token": answer.token, "winners": winners}
        self._post(f"scenes/{quote(answer.scene)}/wins", fields, "values", values, JSON)

    def ingest(self, source: str, rows: object) -> int:
        """Applies a table or a list of dicts, and returns the rows applied. It needs the write token."""
        return orjson.loads(self._post(f"sources/{quote(source)}/events", {}, "rows", rows, JSON))["applied"]

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _look_up(
        self, scene: str, layout: str, request: object, candidates: object, request_id: object
    ) -> tuple[dict[str, Any], pa.Table]:
        fields = {"request_id": request_id, "request": request, "plan": self._plan, "layout": layout}
        body = self._post(f"scenes/{quote(scene)}/features", fields, "candidates", candidates, ARROW)
        table = pa.ipc.open_stream(body).read_all()
        metadata = {name.decode(): value.decode() for name, value in table.schema.metadata.items()}
        about = {name: metadata[name] for name in ("request_id", "token", "plan")}
        about.update(request_time_ms=int(metadata["request_time"]), degraded=metadata["degraded"] == "true")
        return {"scene": scene, **about}, table

    def _post(self, path: str, fields: Mapping[str, object], field: str, rows: object, accept: str) -> bytes:
        try:
            if (table := _as_table(rows)) is not None:
                given = {name: value for name, value in fields.items() if value is not None}
                content_type, body = ARROW, arrow_stream(_plain(table), given)
            else:
                content_type, body = JSON, to_json({**fields, field: rows})
        except (TypeError, pa.ArrowException) as error:
            raise InputError(f"the arguments cannot be sent: {error}") from None
        headers = {**self._headers, "Content-Type": content_type, "Accept": accept}
        connection = self._connection()
        try:
            connection.request("POST", f"{self._url.path.rstrip('/')}/v1/{path}", body, headers)
            response = connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise ServiceError(0, f"no answer from {self._url.netloc}: {error}") from error
        self._idle.append(connection)
        if response.status != 200:
            raise _refusal(response.status, answer)
        return answer

    def _connection(self) -> http.client.HTTPConnection:
        with suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        return _CONNECTIONS[self._url.scheme](self._url.netloc, timeout=self._timeout_s)


def _is_open(idle: http.client.HTTPConnection) -> bool:
    """An idle connection has something to read only once the other side has closed it."""
    if idle.sock is None:
        return False
    with selectors.PollSelector() as selector:
        selector.register(idle.sock, selectors.EVENT_READ)
        return not selector.select(0)


def _refusal(status: int, body: bytes) -> ServiceError:
    try:
        error = orjson.loads(body)
        return ServiceError(status, error["error"], error["field"])
    except (ValueError, LookupError, TypeError):  # From a proxy, say.
        return ServiceError(status, f"HTTP {status}: {body[:200].decode(errors='replace')}")


def _as_table(rows: Any) -> pa.Table | None:
    """pandas before 2.2 has no stream, and Polars streams views of text, which older Arrow cannot cast."""
    library = type(rows).__module__.partition(".")[0]
    if library in ("pandas", "polars") and hasattr(rows, "columns"):
        return rows.to_arrow() if library == "polars" else pa.table(rows)
    return streamed_table(rows) if hasattr(rows, "__arrow_c_stream__") else None


def _plain(table: pa.Table) -> pa.Table:
    """The service takes few batches, and no dictionaries or views, in which pandas and Polars give text."""
    schema = pa.schema([column.with_type(roomy_type(column.type)) for column in table.schema])
    return table.cast(schema).combine_chunks()


def _numbers(one_list: pa.ListScalar) -> NDArray[Any]:
    return one_list.values.to_numpy()


def _ragged(lists: pa.StructScalar) -> Ragged:
    return Ragged(_numbers(lists["values"]), _numbers(lists["offsets"]))


def _whole(shared: pa.StructScalar, own: pa.StructScalar, rows: int) -> NDArray[Any]:
    shared_places, own_places, values = _numbers(shared["columns"]), _numbers(own["columns"]), own["values"]
    matrix = np.empty((rows, len(shared_places) + len(own_places)), _numbers(values).dtype)
    matrix[:, shared_places] = _numbers(shared["values"])
    matrix[:, own_places] = _numbers(values).reshape(rows, len(own_places))
    return matrix
