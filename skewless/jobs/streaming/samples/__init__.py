"""The parts of `stream samples` that both runners share.

1. `input` reads the topics and the stage logs, and tracks how far each has come.
2. `join` builds the steps of `pipelines.joins.live`.
3. `output_tables` gives each sample its features, some of them from `archive_index`, and verifies it.
4. `outbox` stores the tables, and publishes them to files or to a topic.
"""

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
