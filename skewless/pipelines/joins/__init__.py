"""The rules that turn stage logs, impressions and label events into samples. Batch and stream share them.

1. `wins_to_requests` joins each win to the record of its request.
2. `impressions_to_wins` joins each impression to its win, and drops repeats.
3. `label_attribution` credits each label event to one impression.
4. `completeness` decides whether a sample may close, or must wait for label events.
5. `negative_sampling` drops a share of the negatives, and weights the rest.
6. `outcomes` counts what became of every impression, and `empty_joins` explains a join with no match.

`as_of_search` and `tie_breaking` serve those steps, and `live` runs them on a stream. Each join looks only at
rows that share its key, so it can run on any partition by that key.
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
