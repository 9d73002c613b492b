"""A consumer's place in its group."""

import logging
from collections.abc import Collection

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.errors import InvalidRequestError

_JOIN_WAIT_MS = 10_000  # A job that is asked to stop may take this long to notice.
_logger = logging.getLogger("skewless")


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """`has_changed` is set by a rebalance, for the reader to clear.

    kafka-python drops a join that ends while no one waits for it, and starts another, which upsets the whole
    group again. Short polls with work between them never settle, so this waits on its coordinator instead.
    """

    def __init__(self, consumer: KafkaConsumer, topics: Collection[str]) -> None:
        self._consumer, self._coordinator = consumer, consumer._coordinator
        self.has_changed = False
        consumer.subscribe(list(topics), listener=self)

    def settle(self) -> bool:
        """Whether the group has agreed on this member's partitions, now or after a wait."""
        try:
            return bool(self._coordinator.poll(_JOIN_WAIT_MS))
        except (
            InvalidRequestError
        ) as error:  # librdkafka's mock says so to a member that syncs after the leader.
            _logger.warning("the group refused this worker's join (%s); trying again", error)
            return False

    def on_partitions_revoked(self, revoked: object) -> None:
        # Otherwise a dropped join that was for new partitions would not even be started again.
        self._coordinator.request_rejoin()
        self.has_changed = True

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        # Any position will do until the reader has rewound, but the client insists on one.
        if assigned:
            self._consumer.seek_to_beginning(*assigned)
        self.has_changed = True
