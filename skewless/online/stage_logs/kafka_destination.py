"""`skewless.KafkaLog`: names a topic for the stage logs, without importing the Kafka client."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class KafkaLog:
    """A Kafka topic that gets the stage logs as well as the state folder does. Pass it to `Online`.

    Sending never delays a request. Records that do not reach Kafka are still in the folder, and `stats()`
    counts the failures as `sink_failures`. The arguments are checked when `Online` opens.

    Args:
        brokers: The brokers, as `HOST:PORT` with commas between them.
        topic: The topic's name.
        kafka: Settings of the Kafka client, as for `--kafka`. A value of `env:NAME` is read from that
            environment variable.

    >>> log = skewless.KafkaLog("127.0.0.1:9092", "stage-logs", {"api_version": "2.3"})
    >>> with skewless.Online(skewless.load("."), "state", log_to=log) as online:
    ...     online.won(online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1]}))
    ...     online.flush()
    ...     online.stats()["sink_failures"]
    0
    """

    brokers: str
    topic: str
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
