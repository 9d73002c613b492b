"""Reads and writes Kafka topics for the streaming jobs.

`reader` polls from offsets that its caller stores, helped by `topic_watcher` for the partitions' ends and by
`membership` for consumer groups. `messages` decodes the sources' rows, and `log_tail` the stage logs.
`sample_topic` writes and reads samples.
"""

from skewless.jobs.streaming.topics.log_tail import LogTime, read_messages, tail_files
from skewless.jobs.streaming.topics.messages import Decoded, MessageDecoder
from skewless.jobs.streaming.topics.reader import Polled, ReaderShare, TopicReader, partition_name
from skewless.jobs.streaming.topics.sample_topic import (
    SAMPLE_ID,
    SampleMessage,
    SampleTopic,
    from_message,
    read_samples,
    to_message,
)

__all__ = [
    "SAMPLE_ID",
    "Decoded",
    "LogTime",
    "MessageDecoder",
    "Polled",
    "ReaderShare",
    "SampleMessage",
    "SampleTopic",
    "TopicReader",
    "from_message",
    "partition_name",
    "read_messages",
    "read_samples",
    "tail_files",
    "to_message",
]
