"""Training samples from impressions, labels and, where there are any, stage logs."""

from skewless.offline.samples.build import build_samples
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.offline.samples.job import SamplesJob
from skewless.offline.samples.served import under_present_plan
from skewless.offline.samples.table import described, sample_columns, selected_labels
from skewless.offline.samples.trainable import trainable_job, trainable_samples

__all__ = [
    "ImpressionLog",
    "SamplesJob",
    "build_samples",
    "described",
    "sample_columns",
    "selected_labels",
    "trainable_job",
    "trainable_samples",
    "under_present_plan",
]
