"""The streaming sample job's input, join and output."""

from skewless.jobs.streaming.samples.input import SampleInput
from skewless.jobs.streaming.samples.join import channels_of, checked_channels, steps_of, watermark_of
from skewless.jobs.streaming.samples.outbox import Outbox, encode_outputs
from skewless.jobs.streaming.samples.output_tables import REVISION, OutputTables

__all__ = [
    "REVISION",
    "Outbox",
    "OutputTables",
    "SampleInput",
    "channels_of",
    "checked_channels",
    "encode_outputs",
    "steps_of",
    "watermark_of",
]
