"""The service's requests and responses. Validation and the OpenAPI document both come from these classes.

A field of type `Columns` is a dict of lists if it came as JSON, and a table if it came as Arrow. Its columns
depend on the scene, so `value_types` checks them once the scene is known.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from skewless.online.service.messages.validation import expecting
from skewless.online.service.messages.value_types import Int64, Milliseconds
from skewless.pipelines.intake.values import MAX_CANDIDATES

_MAX_ID_CHARACTERS = 1024

_Any64Bits = Annotated[int, Meta(extra_json_schema={"minimum": -(2**63), "maximum": 2**64 - 1})]
RequestId = Annotated[
    Annotated[str, Meta(max_length=_MAX_ID_CHARACTERS)] | _Any64Bits | None,
    expecting(f"text or a whole number, of at most {_MAX_ID_CHARACTERS} characters"),
]
Columns = Annotated[dict[str, Any] | None, expecting("an object")]


class RequestMessage(Struct, kw_only=True, forbid_unknown_fields=True):
    """A request's body. A field that is null counts as absent."""

    TABLE_FIELD: ClassVar[str]
    """The field that the table of an Arrow body stands for."""


class LookupRequest(RequestMessage, kw_only=True):
    """The fields that `features` and `rank` share."""

    TABLE_FIELD = "candidates"

    request_id: Annotated[
        RequestId, Meta(description="Impressions and labels join on it. By default, random")
    ] = None
    request: Annotated[dict[str, Any] | None, expecting("an object")] = None
    candidates: Columns = None
    plan: Annotated[
        str | None, expecting("text"), Meta(description="The fingerprint of the plan to serve with, or 409")
    ] = None


class FeaturesRequest(LookupRequest, kw_only=True):
    layout: Annotated[Literal["features", "tensors"] | None, expecting("'features' or 'tensors'")] = (
        "features"
    )


class RankRequest(LookupRequest, kw_only=True):
    k: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        expecting("a whole number from 1 up"),
        Meta(description="How many candidates win. By default, all"),
    ] = None


class WinsRequest(RequestMessage, kw_only=True):
    TABLE_FIELD = "values"

    request_id: Annotated[RequestId, Meta(description="If given, it must be that of the token")] = None
    token: Annotated[str, expecting("text"), Meta(description="From the answer that had the features")]
    winners: Annotated[
        list[Annotated[int, Meta(ge=0)]],
        expecting(f"a list of at most {MAX_CANDIDATES:,} places, as whole numbers from 0 up"),
        Meta(max_length=MAX_CANDIDATES),
    ]
    values: Columns = None


class EventsRequest(RequestMessage, kw_only=True):
    TABLE_FIELD = "rows"

    rows: Annotated[list[Any], expecting("a list")]


class ResponseMessage(Struct, forbid_unknown_fields=True):
    """A response's body."""


class LookupResponse(ResponseMessage):
    """The fields that the responses of `features` and `rank` share."""

    request_id: str
    plan: Annotated[str, Meta(description="The fingerprint of the plan that served the request")]
    request_time: Milliseconds
    degraded: Annotated[bool, Meta(description="The store did not answer, so stored values are empty")]


class FeaturesResponse(LookupResponse):
    """The protocol adds the features or the tensors to these fields, in its own encoding."""

    token: Annotated[str, Meta(description="Opaque. Send it back with the wins")]


class RankResponse(LookupResponse):
    model_id: Annotated[str, Meta(description="A hash of the model's file")]
    winners: Annotated[list[Int64], Meta(description="Places among the candidates, best first")]
    scores: list[float | None]


class WinsResponse(ResponseMessage):
    request_id: str
    winners: Int64


class EventsResponse(ResponseMessage):
    applied: Int64
    bad_rows: Int64
    warnings: list[str]


class ErrorResponse(ResponseMessage):
    error: str
    field: str | None
