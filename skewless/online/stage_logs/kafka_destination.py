"""Where stage logs go beside their files. Naming it does not import the Kafka client."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class KafkaLog:
    """A topic for the stage logs. `brokers` are HOST:PORT with commas, and `kafka` as for `--kafka`."""

    brokers: str
    topic: str
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
