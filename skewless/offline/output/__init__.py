"""Writes the rows of a backfill or of samples."""

from skewless.offline.output.destination import DoneSoFar, Job, Output
from skewless.offline.output.sinks import RESULT, Done, Result, Sink, in_parts_that_fit, keep

__all__ = ["RESULT", "Done", "DoneSoFar", "Job", "Output", "Result", "Sink", "in_parts_that_fit", "keep"]
