"""The steps from stage logs to samples: wins, impressions, labels, negative sampling and the books.

Each step looks only at rows that share its key, so it can run on any partition by that key.
"""

from skewless.pipelines.joins.empty_joins import why_nothing_matched
from skewless.pipelines.joins.impressions_to_wins import (
    ServedWins,
    first_impressions,
    impression_content,
    join_wins,
    timing_outcomes,
)
from skewless.pipelines.joins.label_attribution import (
    REQUEST_ID,
    LabelValues,
    closing_delay_ms,
    column_label,
    event_label,
    is_positive,
    joined_leaves,
    match_columns,
    needed_labels,
    with_text_request_id,
)
from skewless.pipelines.joins.negative_sampling import sample_ids, scene_weights
from skewless.pipelines.joins.outcomes import ImpressionOutcome, joined_impressions, left_out
from skewless.pipelines.joins.wins_to_requests import distinct_wins, requests_of

__all__ = [
    "REQUEST_ID",
    "ImpressionOutcome",
    "LabelValues",
    "ServedWins",
    "closing_delay_ms",
    "column_label",
    "distinct_wins",
    "event_label",
    "first_impressions",
    "impression_content",
    "is_positive",
    "join_wins",
    "joined_impressions",
    "joined_leaves",
    "left_out",
    "match_columns",
    "needed_labels",
    "requests_of",
    "sample_ids",
    "scene_weights",
    "timing_outcomes",
    "why_nothing_matched",
    "with_text_request_id",
]
