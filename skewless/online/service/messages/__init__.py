"""Reads and writes the bodies of HTTP requests and responses."""

from skewless.online.service.messages.answers import (
    accepted_format,
    arrow_stream,
    features_answer,
    tensors_answer,
)
from skewless.online.service.messages.bodies import Form, columns_in, read_fields
from skewless.online.service.messages.event_batches import read_events
from skewless.online.service.messages.json_input import WHOLE_NUMBER, check_values, mistyped
from skewless.online.service.messages.json_output import json_array
from skewless.online.service.messages.tensor_output import SplitTensors

__all__ = [
    "WHOLE_NUMBER",
    "Form",
    "SplitTensors",
    "accepted_format",
    "arrow_stream",
    "check_values",
    "columns_in",
    "features_answer",
    "json_array",
    "mistyped",
    "read_events",
    "read_fields",
    "tensors_answer",
]
