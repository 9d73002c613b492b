"""From users' data to typed columns: the same code for files, live ingest and requests."""

from skewless.pipelines.intake.arguments import parse_time, typed_column, typed_value
from skewless.pipelines.intake.faults import BadRow
from skewless.pipelines.intake.limits import MAX_CANDIDATES, MAX_LIST_LENGTH
from skewless.pipelines.intake.sources import Intake, source_rows

__all__ = [
    "MAX_CANDIDATES",
    "MAX_LIST_LENGTH",
    "BadRow",
    "Intake",
    "parse_time",
    "source_rows",
    "typed_column",
    "typed_value",
]
