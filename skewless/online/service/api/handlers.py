"""What each call does, apart from the protocol that carries it. A handler may run on any thread.

A handler takes a validated request and returns a response message. `as_refusal` gives the status for
whatever it raises.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from skewless.errors import InputError, ModelError, ServiceError, StateError, suggest
from skewless.online.service.api.call_context import CallContext
from skewless.online.service.api.plans import OpenPlan, Plans
from skewless.online.service.messages import (
    EventsResponse,
    FeaturesRequest,
    FeaturesResponse,
    LookupRequest,
    RankRequest,
    RankResponse,
    WinsRequest,
    WinsResponse,
    check_values,
    checked_columns,
    mistyped,
    read_events,
    reading_field,
)
from skewless.online.serving import (
    candidate_columns,
    request_columns,
    request_id_of,
    win_columns,
    winner_rows,
)
from skewless.online.stage_logs import SceneCall
from skewless.pipelines.columns import Column, pack
from skewless.pipelines.intake.values import brief

_MAX_REPEATED_BYTES = 256 << 20
_MAX_ROOM_FOR_WINNERS_BYTES = 64 << 10


class FeaturesResult(NamedTuple):
    """`call` holds the features' columns. `tensors` is None unless the request asked for that layout."""

    response: FeaturesResponse
    call: SceneCall
    tensors: dict[str, Any] | None


class Handlers:
    def __init__(self, plans: Plans, max_body_bytes: int) -> None:
        self._plans = plans
        self._max_body_bytes = max_body_bytes

    def features(self, context: CallContext, request: FeaturesRequest) -> FeaturesResult:
        """Looks up the features, logs the request, and issues the token for its wins."""
        opened = self._plans.get(request.plan)
        call = _look_up(opened, context, request)
        token = opened.runtime.token(call)
        if call.scene.impressions is not None:
            self._require_win_to_fit(token, call.length)
        response = FeaturesResponse(*_lookup_fields(opened, call), token)
        if request.layout != "tensors":
            return FeaturesResult(response, call, None)
        return FeaturesResult(response, call, opened.tensors[context.name].build(call.columns, call.length))

    def rank(self, context: CallContext, request: RankRequest) -> RankResponse:
        """Scores the candidates and logs the best as winners, so the response needs no token."""
        opened = self._plans.get(request.plan)
        _require_known("scene", context.name, opened.plan.scenes)
        try:
            model = opened.rankers.model(context.name)
        except (InputError, ModelError) as error:
            raise ServiceError(503 if context.name in opened.plan.models else 404, str(error)) from None
        call = _look_up(opened, context, request)
        ranked = opened.rankers.rank(model, call, request.k)
        winners, scores = ranked.winners.tolist(), ranked.scores.tolist()
        return RankResponse(*_lookup_fields(opened, call), ranked.model_id, winners, scores)

    def wins(self, context: CallContext, request: WinsRequest) -> WinsResponse:
        """Logs the winners. The values are typed by the plan that issued the token, not the current one."""
        opened = self._plans.get()
        try:
            with reading_field("token"):
                token = opened.runtime.parsed_token(request.token)
                if token.scene.name != context.name:
                    raise ServiceError(422, f"token is of scene {token.scene.name!r}", "token")
        except ServiceError:
            _require_known("scene", context.name, opened.plan.scenes)
            raise
        if request.request_id is not None and str(request.request_id) != token.request_id:
            raise mistyped("request_id", request.request_id, f"that of the token, {token.request_id!r}")
        with reading_field("winners"):
            winners = winner_rows(request.winners, token.length)
        with reading_field("values"):
            given = checked_columns(request.values, token.scene.win, "values")
            values = win_columns(token.scene, given, len(winners))
        opened.runtime.won_by_token(token, winners, values)
        context.logs_written = opened.runtime.logs_written()
        return WinsResponse(token.request_id, len(winners))

    def events(self, context: CallContext, body: bytes, media_type: str) -> EventsResponse:
        """Applies a batch of rows. It takes the encoded body, so that it can decode it a piece at a time."""
        opened = self._plans.get()
        _require_known("source", context.name, opened.plan.sources)
        with reading_field("rows"):
            source, intake = read_events(opened.plan, context.name, body, media_type)
        applied = opened.runtime.ingest(source, intake.rows, intake.bad)
        return EventsResponse(applied, len(intake.bad), list(intake.warnings))

    def _require_win_to_fit(self, token: str, candidates: int) -> None:
        """Raises 413 if a win that carries this token would itself be refused as too large."""
        room_for_winners = min(self._max_body_bytes // 10, _MAX_ROOM_FOR_WINNERS_BYTES)
        if len(token) + room_for_winners > self._max_body_bytes:
            raise ServiceError(
                413,
                f"the token for these {candidates:,} candidates would take {len(token):,} bytes, and their "
                f"win would not fit in --max-body-bytes, which is {self._max_body_bytes:,}. Send fewer "
                f"candidates, or raise it to {len(token) + _MAX_ROOM_FOR_WINNERS_BYTES:,} or more",
                "candidates",
            )


def as_refusal(error: Exception) -> ServiceError:
    """Returns the status and message for a failed call. Status 500 means a bug, which is worth logging."""
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, InputError):
        return ServiceError(422, str(error), "body")
    if isinstance(error, StateError):
        return ServiceError(503, str(error))
    return ServiceError(500, "the request failed; the service's log has the cause")


def _look_up(opened: OpenPlan, context: CallContext, request: LookupRequest) -> SceneCall:
    _require_known("scene", context.name, opened.plan.scenes)
    scene = opened.plan.scenes[context.name]
    with reading_field("candidates"):
        given = checked_columns(request.candidates, scene.candidate, "candidates")
        columns, length = candidate_columns(scene, given)
    with reading_field("request"):
        check_values(given := request.request or {}, scene.request, "request")
        shared = request_columns(scene, given)
    # The request's values may be repeated for each candidate, in a feature or in the response.
    if context.body_bytes * length > _MAX_REPEATED_BYTES and _bytes_of(shared) * length > _MAX_REPEATED_BYTES:
        limit = f"its size times their number may be {_MAX_REPEATED_BYTES >> 20} MiB"
        raise ServiceError(413, f"request is too large for {length:,} candidates: {limit}", "request")
    request_id = request_id_of(request.request_id)
    call = opened.runtime.request(scene, columns | shared, length, request_id, context.deadline_s)
    context.degraded = call.degraded
    return call


def _lookup_fields(opened: OpenPlan, call: SceneCall) -> tuple[str, str, int, bool]:
    """Returns the fields of a `LookupResponse`, in order."""
    return call.request_id, opened.plan.fingerprint, call.time_ms, call.degraded


def _require_known(kind: str, name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise ServiceError(404, f"unknown {kind} {brief(name)}{suggest(name[:100], known)}")


def _bytes_of(columns: Mapping[str, Column]) -> int:
    return len(pack(list(columns.values())).values) if columns else 0
