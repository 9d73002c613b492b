"""`skewless.Client`: calls `skewless serve` from Python, much as one would call `Online`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlsplit

import numpy as np
import orjson
import pyarrow as pa
import urllib3
from numpy.typing import NDArray

from skewless.errors import InputError, ServiceError, SkewlessWarning
from skewless.online.service.encoding import ARROW, JSON, arrow_stream, to_json
from skewless.pipelines.execution import Ragged, one_float_matrix
from skewless.pipelines.intake import streamed_table
from skewless.pipelines.intake.values import roomy_type

_MAX_IDLE_CONNECTIONS = 256


@dataclass(frozen=True)
class Answer:
    """Describes a lookup that the service has answered. Pass it to `Client.won`.

    `token` carries the served values to the win, and `plan` is the fingerprint of the plan that served them.
    `degraded` is true if the stored features are empty because the store did not answer.
    """

    scene: str
    request_id: str
    token: str
    plan: str
    request_time_ms: int
    degraded: bool


@dataclass(frozen=True)
class FeaturesAnswer(Answer):
    """What `Client.features` returns."""

    _table: pa.Table

    def to_arrow(self) -> pa.Table:
        """Returns a column for each feature, in its own type, and a row for each candidate."""
        return self._table


@dataclass(frozen=True)
class Tensors(Answer):
    """What `Client.tensors` returns: the model's input, in the same fields as `Served` has."""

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
    """What `Client.rank` returns: the winners' places among the candidates, best first, and their scores."""

    request_id: str
    winners: NDArray[np.int64]
    scores: NDArray[np.float64]
    model_id: str
    degraded: bool


class Client:
    """A client of `skewless serve`. Threads may share one. It keeps connections open, and retries nothing.

    Args:
        url: The service's address. It may have a path, for a service behind a proxy.
        token: The bearer token: the write token for `ingest`, and the read token for the other calls.
        plan: A plan's fingerprint. Lookups are then served with that plan, or refused with status 409.
        timeout_s: How long to wait for a connection, and for each part of a response.

    Raises:
        InputError: `url` is not an HTTP or HTTPS address. No connection is made until the first call.

    >>> with skewless.Client("http://127.0.0.1:8000") as client:
    ...     answer = client.tensors("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8, 9]})
    ...     client.won(answer, [0])
    >>> answer.dense.shape
    (3, 3)
    """

    def __init__(
        self, url: str, *, token: str | None = None, plan: str | None = None, timeout_s: float = 30.0
    ) -> None:
        self._url, self._plan, self._timeout_s = url, plan, timeout_s
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https"):
                raise ValueError(parts.scheme)
            self._pool = self._new_pool()
        except ValueError:
            raise InputError(f"{url!r} is not a URL such as http://127.0.0.1:8000") from None
        self._address, self._prefix = parts.netloc.rpartition("@")[2], f"{parts.path.rstrip('/')}/v1/"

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
        """Looks up the scene's features for each candidate, each feature in its own type.

        Args:
            scene: The scene's name.
            request: A value for each of the scene's request columns.
            candidates: The candidate columns, as a dict of lists or arrays, or as an Arrow, pandas or Polars
                table. Leave it out if the scene has none.
            request_id: The id that impressions and labels join on. By default it is random.

        Returns:
            An answer with `to_arrow()`, `request_id`, `token`, `plan`, `request_time_ms` and `degraded`.

        Raises:
            ServiceError: The service refused the request or did not answer.
            InputError: An argument cannot be encoded.

        >>> with skewless.Client("http://127.0.0.1:8000") as client:
        ...     answer = client.features("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8]})
        >>> answer.to_arrow().num_rows, answer.degraded
        (2, False)
        """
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
        """Looks up the scene's features as a model's input. Arguments and errors are those of `features`.

        Returns:
            An answer that has `dense`, `sparse`, `matrix`, `lists`, `dense_names` and `sparse_names`, as
            `Served` does, in place of `to_arrow()`.

        >>> with skewless.Client("http://127.0.0.1:8000") as client:
        ...     answer = client.tensors("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8]})
        >>> answer.dense.shape == (2, len(answer.dense_names))
        True
        """
        about, table = self._look_up(scene, "tensors", request, candidates, request_id)
        shared, own = table["request"][0], table["candidates"][0]
        rows = own["rows"].as_py()
        lists = {name: _ragged(value) for name, value in own["lists"].items()}
        for name, value in shared["lists"].items():
            values = _numbers(value["values"])
            lists[name] = Ragged(np.tile(values, rows), np.arange(rows + 1) * len(values))
        return Tensors(
            **about,
            dense=_merged_matrix(shared["dense"], own["dense"], rows),
            sparse=_merged_matrix(shared["sparse"], own["sparse"], rows),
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
        """Scores the candidates with the scene's model. The service logs the best `k` as the winners.

        `k` is by default all of them. The other arguments are those of `features`.

        Returns:
            A ranking with `winners`, `scores`, `model_id`, `request_id` and `degraded`. The winners are
            places among the candidates, best first.

        Raises:
            ServiceError: As for `features`. Its status is 404 if the scene names no `model`, as in the
                example, and 503 if the model's file is not there yet.

        >>> with skewless.Client("http://127.0.0.1:8000") as client:
        ...     client.rank("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8]}, k=1)
        Traceback (most recent call last):
        skewless.errors.ServiceError: scene 'feed' names no `model`, so it cannot rank
        """
        fields = {"request_id": request_id, "request": request, "plan": self._plan, "k": k}
        found = orjson.loads(
            self._post(f"scenes/{quote(scene)}/rank", fields, "candidates", candidates, JSON)
        )
        winners, scores = np.array(found["winners"], np.int64), np.array(found["scores"], np.float64)
        return Ranking(found["request_id"], winners, scores, found["model_id"], found["degraded"])

    def won(
        self, answer: Answer, winners: Sequence[int] | np.ndarray, values: Mapping[str, object] | None = None
    ) -> None:
        """Logs which candidates won. The win is on the disk once this returns, and is safe to send again.

        Args:
            answer: What `features` or `tensors` returned.
            winners: The winners' places among the candidates, counted from 0.
            values: The scene's `win` columns, each with a value for each winner.

        Raises:
            ServiceError: The service refused the win or did not answer.
            InputError: An argument cannot be encoded.

        >>> with skewless.Client("http://127.0.0.1:8000") as client:
        ...     answer = client.tensors("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8, 9]})
        ...     client.won(answer, [2, 0])
        """
        fields = {"request_id": answer.request_id, "token": answer.token, "winners": winners}
        self._post(f"scenes/{quote(answer.scene)}/wins", fields, "values", values, JSON)

    def ingest(self, source: str, rows: object) -> int:
        """Applies a batch of a source's rows, whole or not at all. It is durable once this returns.

        It gives a `SkewlessWarning` for each of the service's warnings, and one if `max_bad_rows` has set
        rows aside.

        Args:
            source: The source's name.
            rows: An Arrow, pandas or Polars table, or a list of dicts.

        Returns:
            How many rows were applied. Repeats of an `id`, and rows that `where` leaves out, do not count.

        Raises:
            ServiceError: The service refused the batch, which can then be sent again. With status 0 no answer
                came, and sending it again is safe only if the source has an `id`.
            InputError: The rows cannot be encoded.

        >>> row = {"item_id": 70, "category": "books", "price": 12.5, "updated_at": "2025-03-01"}
        >>> with skewless.Client("http://127.0.0.1:8000") as client:
        ...     client.ingest("items", [row])
        1
        """
        outcome = orjson.loads(self._post(f"sources/{quote(source)}/events", {}, "rows", rows, JSON))
        for message in outcome["warnings"]:
            warnings.warn(message, SkewlessWarning, stacklevel=2)
        if count := outcome["bad_rows"]:
            where = "the service has set aside in the quarantine of its state folder"
            message = f"source {source!r}: the batch had {count:,} bad row{'s' * (count > 1)}, which {where}"
            warnings.warn(message, SkewlessWarning, stacklevel=2)
        return outcome["applied"]

    def close(self) -> None:
        """Closes the connections, as leaving a `with` block does. A later call opens a new one.

        >>> skewless.Client("http://127.0.0.1:8000").close()
        """
        pool, self._pool = self._pool, self._new_pool()
        pool.close()

    def _new_pool(self) -> urllib3.HTTPConnectionPool:
        return urllib3.connection_from_url(self._url, timeout=self._timeout_s, maxsize=_MAX_IDLE_CONNECTIONS)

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
        """Sends `fields`, and `rows` under the name `field`. The body is Arrow if `rows` is a table."""
        try:
            if (table := _as_table(rows)) is not None:
                given = {name: value for name, value in fields.items() if value is not None}
                content_type, body = ARROW, arrow_stream(_plain(table), given)
            else:
                content_type, body = JSON, to_json({**fields, field: rows})
        except (TypeError, pa.ArrowException) as error:
            raise InputError(f"the arguments cannot be sent: {error}") from None
        headers = {**self._headers, "Content-Type": content_type, "Accept": accept}
        try:
            response = self._pool.urlopen(
                "POST", self._prefix + path, body, headers, retries=False, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            raise ServiceError(0, f"no answer from {self._address}: {error.__cause__ or error}") from error
        if response.status != 200:
            raise _refusal(response.status, response.data)
        return response.data


def _refusal(status: int, body: bytes) -> ServiceError:
    try:
        error = orjson.loads(body)
        return ServiceError(status, error["error"], error["field"])
    except (ValueError, LookupError, TypeError):  # The response may have come from a proxy.
        return ServiceError(status, f"HTTP {status}: {body[:200].decode(errors='replace')}")


def _as_table(rows: Any) -> pa.Table | None:
    """Returns a table of any library as an Arrow table, and None for anything else.

    pandas before 2.2 has no Arrow stream, and that of Polars has string views, which older Arrow cannot cast.
    """
    library = type(rows).__module__.partition(".")[0]
    if library in ("pandas", "polars") and hasattr(rows, "columns"):
        return rows.to_arrow() if library == "polars" else pa.table(rows)
    return streamed_table(rows) if hasattr(rows, "__arrow_c_stream__") else None


def _plain(table: pa.Table) -> pa.Table:
    """Returns the table as the service takes it: in one batch, and with no dictionaries or string views."""
    schema = pa.schema([column.with_type(roomy_type(column.type)) for column in table.schema])
    return table.cast(schema).combine_chunks()


def _numbers(one_list: pa.ListScalar) -> NDArray[Any]:
    return one_list.values.to_numpy()


def _ragged(lists: pa.StructScalar) -> Ragged:
    return Ragged(_numbers(lists["values"]), _numbers(lists["offsets"]))


def _merged_matrix(shared: pa.StructScalar, own: pa.StructScalar, rows: int) -> NDArray[Any]:
    """Returns one matrix from the columns that all candidates share and the columns of each."""
    shared_places, own_places, values = _numbers(shared["columns"]), _numbers(own["columns"]), own["values"]
    matrix = np.empty((rows, len(shared_places) + len(own_places)), _numbers(values).dtype)
    matrix[:, shared_places] = _numbers(shared["values"])
    matrix[:, own_places] = _numbers(values).reshape(rows, len(own_places))
    return matrix
