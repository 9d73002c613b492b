"""Kafka clients from users' settings, and the stage logs' way into a topic."""

from skewless.online.kafka.cluster import BrokersAway, Cluster, checked_topic
from skewless.online.kafka.log_topic import LogTopic

__all__ = ["BrokersAway", "Cluster", "LogTopic", "checked_topic"]
