"""Training samples from impressions, labels and, where there are any, stage logs."""

from skewless.offline.samples.arrived import arrived_rows
from skewless.offline.samples.build import SampleRun, build_samples, count_warnings, summarized
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.labelling import Labelling, unmatched_warning
from skewless.offline.samples.logged import LoggedRequests, loss_warnings
from skewless.offline.samples.requests import Requests
from skewless.offline.samples.served import under_present_plan
from skewless.offline.samples.shortfalls import shortfall_records, shortfall_warnings
from skewless.offline.samples.table import described, sample_columns, selected_labels
from skewless.offline.samples.unlogged import UnloggedRequests

__all__ = [
    "ImpressionLog",
    "Labelling",
    "LoggedRequests",
    "Requests",
    "SampleRun",
    "UnloggedRequests",
    "arrived_rows",
    "build_samples",
    "count_warnings",
    "described",
    "loss_warnings",
    "sample_columns",
    "selected_labels",
    "shortfall_records",
    "shortfall_warnings",
    "summarized",
    "under_present_plan",
    "unmatched_warning",
]
