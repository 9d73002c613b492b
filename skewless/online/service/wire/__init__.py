"""Reads and writes the bodies of HTTP requests and responses."""

from skewless.online.service.wire.answers import (
    accepted_format,
    arrow_stream,
    features_answer,
    tensors_answer,
)
from skewless.online.service.wire.bodies import Form, columns_in, read_fields
from skewless.online.service.wire.event_batches import read_events
from skewless.online.service.wire.json_input import WHOLE_NUMBER, check_values, mistyped
from skewless.online.service.wire.json_output import json_array
from skewless.online.service.wire.messages import (
    ARROW,
    JSON,
    Headers,
    Request,
    Response,
    blaming,
    error_response,
    json_response,
    to_json,
)
from skewless.online.service.wire.tensor_output import SplitTensors

__all__ = [
    "ARROW",
    "JSON",
    "WHOLE_NUMBER",
    "Form",
    "Headers",
    "Request",
    "Response",
    "SplitTensors",
    "accepted_format",
    "arrow_stream",
    "blaming",
    "check_values",
    "columns_in",
    "error_response",
    "features_answer",
    "json_array",
    "json_response",
    "mistyped",
    "read_events",
    "read_fields",
    "tensors_answer",
    "to_json",
]
