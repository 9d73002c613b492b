"""Training samples from impressions, labels and, where there are any, stage logs."""

from skewless.offline.samples.build import Samples, build_samples

__all__ = ["Samples", "build_samples"]
