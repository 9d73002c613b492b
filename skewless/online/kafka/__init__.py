"""Connects to Kafka.

`settings` checks and converts the user's client settings, and `cluster` makes consumers and producers from
them. `log_topic` uses a producer to send the stage logs to a topic.
"""

from skewless.online.kafka.cluster import BrokersAway, Cluster, checked_topic
from skewless.online.kafka.log_topic import LogTopic

__all__ = ["BrokersAway", "Cluster", "LogTopic", "checked_topic"]
