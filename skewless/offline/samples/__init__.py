"""Builds training samples from impressions, labels and, where there are any, stage logs.

`build` has the functions to call, and `job` runs these stages in order:

1. `reach` works out which rows a span's samples need, and `completeness` how far the label sources go.
2. The `impression_log` is partitioned by request and `joined` to its requests: to the wins in the stage logs
   (`logged`), or with no logs to what the impressions state (`unlogged`).
3. `labels` attributes label events to the joined impressions, and those that have closed are selected.
4. The selected ones get their features, as they were `served` or else backfilled, and become a `table`.
5. The `counts` of all partitions add up to the summary, from which the `diagnostics` warn.
"""

from skewless.offline.samples.build import build_samples, write_samples
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.job import SamplesJob
from skewless.offline.samples.served import under_present_plan
from skewless.offline.samples.table import described, sample_columns, selected_labels

__all__ = [
    "ImpressionLog",
    "SamplesJob",
    "build_samples",
    "described",
    "sample_columns",
    "selected_labels",
    "under_present_plan",
    "write_samples",
]
