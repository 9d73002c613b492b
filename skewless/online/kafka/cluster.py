"""A Kafka cluster as the user names it. No message or `repr` here shows a secret."""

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
_BROKERS_MESSAGE_BYTES = 1_000_000


class BrokersAway(StreamError):
    """What failed may work if it is tried again."""


@dataclass(frozen=True)
class Cluster:
    """`settings` are kafka-python's, as text. A value `env:NAME` is read where the client runs."""

    brokers: str
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not all(_BROKER.fullmatch(broker.strip()) for broker in self.brokers.split(",")):
            raise InputError("the brokers must be HOST:PORT, or several of those with commas between")
        check_names(self.settings)

    @property
    def message_bytes(self) -> int:
        """How much to put in a message, which leaves room for its framing."""
        limit = typed_settings(self.settings).get("max_request_size", _BROKERS_MESSAGE_BYTES)
        return int(0.9 * min(limit, _BROKERS_MESSAGE_BYTES))

    def consumer(self, **options: object) -> KafkaConsumer:
        """Connected, with no partition assigned. It never commits or resets an offset by itself."""
        ours = {"enable_auto_commit": False, "auto_offset_reset": "none", "isolation_level": "read_committed"}
        ours |= {"fetch_max_wait_ms": 100, "allow_auto_create_topics": False}
        config = self._config(KafkaConsumer.DEFAULT_CONFIG, {**ours, **options})
        if config.get("group_id") is None:
            config.pop("group_instance_id", None)
        return self._connected(KafkaConsumer, config)

    def producer(self, **options: object) -> KafkaProducer:
        self.consumer().close()  # Told the brokers' version, a producer would not try to log in yet.
        config = self._config(KafkaProducer.DEFAULT_CONFIG, options)
        return self._connected(_Producer, config)

    @contextlib.contextmanager
    def failing_to(self, action: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedCodecError as error:
            raise StreamError(f"{error}; run: pip install 'kafka-python[lz4,snappy,zstd]'") from None
        except (KafkaError, OSError, ValueError, AssertionError) as error:
            kind = BrokersAway if isinstance(error, RetriableError) else StreamError
            raise kind(f"cannot {action} Kafka at {self.brokers}: {self.cause(error)}") from None

    def cause(self, error: BaseException) -> str:
        text = str(error) or type(error).__name__
        for name, value in typed_settings(self.settings).items():
            if value and _SECRET.search(name):
                text = text.replace(value, "***")
        return text

    def _connected(self, kind: Callable[..., Any], config: Mapping[str, Any]) -> Any:
        """The client's own time limit holds neither in a TLS handshake nor once it is told `api_version`."""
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
        ours = {"client_id": "skewless", "metrics_enabled": False, "bootstrap_timeout_ms": 15_000}
        return {**ours, "reconnect_backoff_max_ms": 2_000, **options, **given, "bootstrap_servers": servers}


class _Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        try:
            super().__init__(**config)
        except RuntimeError as error:  # How it says that a codec's library is missing.
            raise UnsupportedCodecError(str(error)) from None

    def flush(self, timeout: float | None = None) -> None:
        """`close` calls this, and would leave its thread running if it raised."""
        with contextlib.suppress(KafkaTimeoutError):
            super().flush(timeout)


@contextlib.contextmanager
def _logged_failures(on_refusal: Callable[[Exception], None]) -> Iterator[list[Exception]]:
    """The client tries a refused password or certificate again and again, and only logs why it fails."""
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
        raise InputError(f"{name!r} is no topic name: use up to 249 letters, digits, '.', '_' and '-'")
    return name
