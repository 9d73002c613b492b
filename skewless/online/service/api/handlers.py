"""The routes under /v1: from a body to the runtime and back. They may run on any thread."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from skewless.errors import InputError, ModelError, ServiceError
from skewless.online.ranking import winner_count
from skewless.online.service.api.access import Right
from skewless.online.service.api.plans import OpenPlan, Plans, refuse_unknown
from skewless.online.service.encoding import Request, Response, blaming, json_response
from skewless.online.service.messages import (
    Form,
    accepted_format,
    check_values,
    columns_in,
    features_answer,
    mistyped,
    read_events,
    read_fields,
    tensors_answer,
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
from skewless.pipelines.intake.values import MAX_CANDIDATES

LAYOUTS = ("features", "tensors")
MAX_REQUEST_ID_CHARACTERS = 1024
_MAX_REPEATED_BYTES = 256 << 20

_LOOKUP_FIELDS: Mapping[str, tuple[type, ...]] = {
    "request_id": (str, int),
    "request": (dict,),
    "candidates": (dict,),
    "plan": (str,),
}
_FEATURES = Form({**_LOOKUP_FIELDS, "layout": (str,)}, table="candidates")
_RANK = Form({**_LOOKUP_FIELDS, "k": (int,)}, table="candidates")
_WINS = Form(
    {"request_id": (str, int), "token": (str,), "winners": (list,), "values": (dict,)},
    table="values",
    required=("token", "winners"),
)


class ApiRoute(NamedTuple):
    """`POST /v1/{collection}/{name}/{action}`."""

    collection: Literal["scenes", "sources"]
    action: str
    right: Right
    handle: Callable[[Plans, Request], Response]


def features(plans: Plans, request: Request) -> Response:
    media_type = accepted_format(request.headers)
    fields = read_fields(request, _FEATURES)
    if (layout := fields.get("layout", "features")) not in LAYOUTS:
        raise mistyped("layout", layout, " or ".join(map(repr, LAYOUTS)))
    served_by = plans.get(fields.get("plan"))
    call = _look_up(served_by, request, fields)
    about = {**_about(served_by, call), "token": served_by.runtime.token(call)}
    if layout == "tensors":
        response = tensors_answer(call, served_by.tensors[request.name], about, media_type)
    else:
        response = features_answer(call, about, media_type)
    return response._replace(degraded=True) if call.degraded else response


def rank(plans: Plans, request: Request) -> Response:
    """The winners are logged here, so the answer has no token."""
    fields = read_fields(request, _RANK)
    served_by = plans.get(fields.get("plan"))
    refuse_unknown("scene", request.name, served_by.plan.scenes)
    with blaming("k"):
        count = winner_count(fields.get("k"))
    try:
        model = served_by.rankers.model(request.name)
    except (InputError, ModelError) as error:
        raise ServiceError(503 if request.name in served_by.plan.models else 404, str(error)) from None
    call = _look_up(served_by, request, fields)
    ranked = served_by.rankers.rank(model, call, count)
    answer = {"model_id": ranked.model_id, "winners": ranked.winners, "scores": ranked.scores}
    return json_response({**_about(served_by, call), **answer})._replace(degraded=call.degraded)


def wins(plans: Plans, request: Request) -> Response:
    """The token says under which plan its request was served, and the values are typed by that one."""
    fields = read_fields(request, _WINS)
    served_by = plans.get()
    try:
        with blaming("token"):
            parsed_token = served_by.runtime.parsed_token(fields["token"])
            if parsed_token.scene.name != request.name:
                raise ServiceError(422, f"token is of scene {parsed_token.scene.name!r}", "token")
    except ServiceError:
        refuse_unknown("scene", request.name, served_by.plan.scenes)
        raise
    if str(fields.get("request_id", parsed_token.request_id)) != parsed_token.request_id:
        raise mistyped("request_id", fields["request_id"], f"that of the token, {parsed_token.request_id!r}")
    if len(places := fields["winners"]) > MAX_CANDIDATES or not set(map(type, places)) <= {int}:
        raise mistyped("winners", places, f"at most {MAX_CANDIDATES:,} places, as whole numbers")
    with blaming("winners"):
        winners = winner_rows(places, parsed_token.length)
    with blaming("values"):
        values = win_columns(
            parsed_token.scene, columns_in(fields, "values", parsed_token.scene.win), len(winners)
        )
    served_by.runtime.won_by_token(parsed_token, winners, values)
    response = json_response({"request_id": parsed_token.request_id, "winners": len(winners)})
    return response._replace(after=served_by.runtime.logs_written())


def events(plans: Plans, request: Request) -> Response:
    served_by = plans.get()
    refuse_unknown("source", request.name, served_by.plan.sources)
    with blaming("rows"):
        leaf, intake = read_events(served_by.plan, request)
    applied = served_by.runtime.ingest(leaf, intake.rows, intake.bad)
    return json_response({"applied": applied, "bad_rows": len(intake.bad), "warnings": intake.warnings})


def _look_up(served_by: OpenPlan, request: Request, fields: Mapping[str, Any]) -> SceneCall:
    """Serves a body that has `_LOOKUP_FIELDS`."""
    refuse_unknown("scene", request.name, served_by.plan.scenes)
    scene = served_by.plan.scenes[request.name]
    if len(request_id := request_id_of(fields.get("request_id"))) > MAX_REQUEST_ID_CHARACTERS:
        raise mistyped("request_id", request_id, f"at most {MAX_REQUEST_ID_CHARACTERS} characters")
    with blaming("candidates"):
        columns, length = candidate_columns(scene, columns_in(fields, "candidates", scene.candidate))
    with blaming("request"):
        check_values(given := fields.get("request", {}), scene.request, "request")
        shared = request_columns(scene, given)
    # The request's values may be repeated for each candidate, in a feature or in the answer.
    if len(request.body) * length > _MAX_REPEATED_BYTES and _bytes_of(shared) * length > _MAX_REPEATED_BYTES:
        limit = f"its size times their number may be {_MAX_REPEATED_BYTES >> 20} MiB"
        raise ServiceError(413, f"request is too large for {length:,} candidates: {limit}", "request")
    deadline_s = request.received_s + request.deadline_ms / 1000
    return served_by.runtime.request(scene, columns | shared, length, request_id, deadline_s)


def _about(served_by: OpenPlan, call: SceneCall) -> dict[str, object]:
    return {
        "request_id": call.request_id,
        "plan": served_by.plan.fingerprint,
        "request_time": call.time_ms,
        "degraded": call.degraded,
    }


def _bytes_of(columns: Mapping[str, Column]) -> int:
    return len(pack(list(columns.values())).values) if columns else 0


ROUTES = (
    ApiRoute("scenes", "features", "read", features),
    ApiRoute("scenes", "rank", "read", rank),
    ApiRoute("scenes", "wins", "read", wins),
    ApiRoute("sources", "events", "write", events),
)
