"""Makes Kafka consumers and producers, and words their errors. No message or `repr` shows a secret."""

import contextlib
import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import (
    KafkaError,
    KafkaTimeoutError,
    RetriableError,
    SaslAuthenticationFailedError,
    UnsupportedCodecError,
)

from skewless.errors import InputError, StreamError
from skewless.online.kafka.settings import check_names, tls_context, typed_settings

_BROKER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_SECRET = re.compile("password|secret|token|proxy")
_GRACE_S = 2
_BROKER_MAX_MESSAGE_BYTES = 1_000_000


class BrokersAway(StreamError):
    """The brokers did not answer, or had no leader. The same call may work if it is tried again."""


@dataclass(frozen=True)
class Cluster:
    """The address and the client settings of a Kafka cluster.

    `settings` are kafka-python's, as text. A value `env:NAME` is read from the environment of the process
    that connects, so a secret need not be sent to Flink.
    """

    brokers: str
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not all(_BROKER.fullmatch(broker.strip()) for broker in self.brokers.split(",")):
            raise InputError("the brokers must be HOST:PORT, or several of those with commas between")
        check_names(self.settings)

    @property
    def message_bytes(self) -> int:
        """The largest payload to put in one message. It leaves room for Kafka's framing."""
        limit = typed_settings(self.settings).get("max_request_size", _BROKER_MAX_MESSAGE_BYTES)
        return int(0.9 * min(limit, _BROKER_MAX_MESSAGE_BYTES))

    def consumer(self, **options: object) -> KafkaConsumer:
        """Returns a connected consumer with no partitions. It never commits or resets an offset by itself."""
        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
        }
        defaults |= {"fetch_max_wait_ms": 100, "allow_auto_create_topics": False}
        config = self._config(KafkaConsumer.DEFAULT_CONFIG, {**defaults, **options})
        if config.get("group_id") is None:
            config.pop("group_instance_id", None)
        return self._connect(KafkaConsumer, config)

    def producer(self, **options: object) -> KafkaProducer:
        """Returns a connected producer."""
        # A producer that is given `api_version` does not log in until it sends, so a consumer tries first.
        self.consumer().close()
        config = self._config(KafkaProducer.DEFAULT_CONFIG, options)
        return self._connect(_Producer, config)

    @contextlib.contextmanager
    def failing_to(self, action: str) -> Iterator[None]:
        """Turns a client's error in the `with` block into a `StreamError`: "cannot `action` Kafka at..."."""
        try:
            yield
        except UnsupportedCodecError as error:
            raise StreamError(f"{error}; run: pip install 'kafka-python[lz4,snappy,zstd]'") from None
        except (KafkaError, OSError, ValueError, AssertionError) as error:
            kind = BrokersAway if isinstance(error, RetriableError) else StreamError
            raise kind(f"cannot {action} Kafka at {self.brokers}: {self.cause(error)}") from None

    def cause(self, error: BaseException) -> str:
        """Returns the error's text, with the values of secret settings hidden."""
        text = str(error) or type(error).__name__
        for name, value in typed_settings(self.settings).items():
            if value and _SECRET.search(name):
                text = text.replace(value, "***")
        return text

    def _connect(self, kind: Callable[..., Any], config: Mapping[str, Any]) -> Any:
        """Makes a client on another thread, so as to give up on it in time.

        The client's own timeout does not cover the TLS handshake, nor apply if `api_version` is given.
        """
        made: list[Any] = []
        outcome: SimpleQueue[Exception | None] = SimpleQueue()

        def connect() -> None:
            try:
                made.append(client := kind(**config))
                if isinstance(client, KafkaConsumer):
                    client.bootstrap(config["bootstrap_timeout_ms"])
                outcome.put(None)
            except Exception as error:
                outcome.put(error)

        with self.failing_to("connect to"), _logged_failures(outcome.put) as failures:
            threading.Thread(target=connect, name="skewless-connect", daemon=True).start()
            try:
                error = outcome.get(timeout=config["bootstrap_timeout_ms"] / 1000 + _GRACE_S)
            except Empty:
                error = KafkaTimeoutError("check the address, `security_protocol` and `api_version`")
            if error is None:
                return made[0]
            for client in made:
                client.close()
            raise failures[0] if failures and isinstance(error, KafkaTimeoutError) else error

    def _config(self, known: Mapping[str, object], options: Mapping[str, object]) -> dict[str, Any]:
        given = {name: value for name, value in typed_settings(self.settings).items() if name in known}
        if "SSL" in given.get("security_protocol", ""):
            given["ssl_context"] = tls_context(given)
        servers = [broker.strip() for broker in self.brokers.split(",")]
        defaults = {"client_id": "skewless", "metrics_enabled": False, "bootstrap_timeout_ms": 15_000}
        return {
            **defaults,
            "reconnect_backoff_max_ms": 2_000,
            **options,
            **given,
            "bootstrap_servers": servers,
        }


class _Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        try:
            super().__init__(**config)
        except RuntimeError as error:  # It raises this if a codec's library is missing.
            raise UnsupportedCodecError(str(error)) from None

    def flush(self, timeout: float | None = None) -> None:
        """Does not raise on a timeout, since `close` calls this and would then leave its thread running."""
        with contextlib.suppress(KafkaTimeoutError):
            super().flush(timeout)


@contextlib.contextmanager
def _logged_failures(on_refusal: Callable[[Exception], None]) -> Iterator[list[Exception]]:
    """Collects the connection errors that the client logs, and calls `on_refusal` for a refused login.

    The client retries a refused password or certificate until it times out, and raises only the timeout.
    """
    failures: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        for cause in record.args or ():
            if isinstance(cause, SaslAuthenticationFailedError):
                on_refusal(cause)
            elif isinstance(cause, KafkaError | OSError) and not isinstance(cause, KafkaTimeoutError):
                failures.append(cause)
        return True

    logger = logging.getLogger("kafka.net.manager")
    logger.addFilter(note)
    try:
        yield failures
    finally:
        logger.removeFilter(note)


def checked_topic(name: str) -> str:
    if not _TOPIC.fullmatch(name):
        raise InputError(f"{name!r} is not a topic name: use up to 249 letters, digits, '.', '_' and '-'")
    return name
