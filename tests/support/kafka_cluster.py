"""Kafka for tests: librdkafka's mock cluster on loopback, or the one in $SKEWLESS_TEST_BROKERS.

A real cluster must create topics on first use, with four partitions. $SKEWLESS_TEST_KAFKA has its client
settings, as KEY=VALUE with spaces between.
"""

import json
import os
import secrets

import confluent_kafka

from skewless.online.kafka.cluster import Cluster

PARTITIONS = 4


class Kafka:
    def __init__(self):
        self.brokers = os.environ.get("SKEWLESS_TEST_BROKERS")
        self.settings = dict(pair.split("=", 1) for pair in os.environ.get("SKEWLESS_TEST_KAFKA", "").split())
        if self.brokers is None:
            self._mock = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
            [broker] = self._mock.list_topics(timeout=60).brokers.values()
            self.brokers, self.settings = f"{broker.host}:{broker.port}", {"api_version": "2.3"}
        self.cluster = Cluster(self.brokers, self.settings)
        self._producer = self.cluster.producer(batch_size=200_000, linger_ms=20)

    @property
    def arguments(self) -> list[str]:
        return [
            "--brokers",
            self.brokers,
            *(f"--kafka={key}={value}" for key, value in self.settings.items()),
        ]

    def topic(self, name: str = "t") -> str:
        """A new, empty one."""
        topic = f"{name}-{secrets.token_hex(4)}"
        assert len(self._producer.partitions_for(topic)) == PARTITIONS
        return topic

    def send(self, topic: str, messages, partition: int | None = None) -> None:
        """To each partition in turn, unless one is named. What is not bytes or None goes as JSON."""
        sent = [
            self._producer.send(
                topic,
                message if isinstance(message, bytes | None) else json.dumps(message).encode(),
                key=b"" if message is None else None,
                partition=number % PARTITIONS if partition is None else partition,
            )
            for number, message in enumerate(messages)
        ]
        self._producer.flush()
        assert all(future.succeeded() for future in sent)

    def close(self) -> None:
        self._producer.close()
        self._mock = None
