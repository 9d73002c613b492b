"""Learns the fitted transforms of a project."""

from skewless.jobs.project.fit.fitting import Fitting, LocalCounter
from skewless.jobs.project.fit.values import PartsCounter

__all__ = ["Fitting", "LocalCounter", "PartsCounter"]
