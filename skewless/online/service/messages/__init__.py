"""The service's requests and responses, and their conversion from and to bytes.

`definitions` declares them. `bodies` parses a request with `json_input` or `arrow_input`, within the
`memory_limits`, and checks it with `validation` and `value_types`. `event_batches` does that in pieces for a
batch of rows. `json_output` and `tensor_output` build the features of a response.
"""

from skewless.online.service.messages.bodies import checked_columns, decode_request
from skewless.online.service.messages.definitions import (
    ErrorResponse,
    EventsRequest,
    EventsResponse,
    FeaturesRequest,
    FeaturesResponse,
    LookupRequest,
    RankRequest,
    RankResponse,
    WinsRequest,
    WinsResponse,
)
from skewless.online.service.messages.event_batches import read_events
from skewless.online.service.messages.json_output import json_array
from skewless.online.service.messages.tensor_output import SplitTensors
from skewless.online.service.messages.validation import mistyped, reading_field
from skewless.online.service.messages.value_types import (
    Float64,
    Int64,
    accepted_type,
    check_values,
    list_of,
    returned_type,
)

__all__ = [
    "ErrorResponse",
    "EventsRequest",
    "EventsResponse",
    "FeaturesRequest",
    "FeaturesResponse",
    "Float64",
    "Int64",
    "LookupRequest",
    "RankRequest",
    "RankResponse",
    "SplitTensors",
    "WinsRequest",
    "WinsResponse",
    "accepted_type",
    "check_values",
    "checked_columns",
    "decode_request",
    "json_array",
    "list_of",
    "mistyped",
    "read_events",
    "reading_field",
    "returned_type",
]
