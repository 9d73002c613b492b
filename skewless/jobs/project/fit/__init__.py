"""Learns a project's vocabularies, boundaries and scales from its history, on any engine.

`fitting` orders the transforms and writes what was learned. For each, `values` computes the values to learn
from, and `counting` reduces them to a small summary.
"""

from skewless.jobs.project.fit.fitting import Fitting, run_fit

__all__ = ["Fitting", "run_fit"]
