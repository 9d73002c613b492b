"""A Kafka cluster as the user names it. No message or `repr` here shows a setting's value."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, UnsupportedCodecError

from skewless.errors import InputError, StreamError, suggest

MESSAGE_BYTES = 900_000
"""What we write stays below the 1 MB that a broker takes by default."""

_BROKER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_GRACE_S = 2
_FROM_ENVIRONMENT = "env:"
_SECRET = re.compile("password|secret|token|proxy")
_DEFAULTS: dict[str, Any] = {**KafkaProducer.DEFAULT_CONFIG, **KafkaConsumer.DEFAULT_CONFIG}
# Exactly-once rests on these.
_OURS = {"bootstrap_servers", "group_id", "enable_auto_commit", "auto_offset_reset", "transactional_id"}
_SETTINGS = {
    name
    for name, default in _DEFAULTS.items()
    if isinstance(default, str | int | float | None)
    and not name.endswith(("serializer", "_provider", "_context"))
    and name not in _OURS
}


@dataclass(frozen=True)
class Cluster:
    """`settings` are kafka-python's, as text. A value `env:NAME` is read where the client runs."""

    brokers: str
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not all(_BROKER.fullmatch(broker.strip()) for broker in self.brokers.split(",")):
            raise InputError("the brokers must be HOST:PORT, or several of those with commas between")
        for name in map(_spelled, self.settings):
            if name in _OURS:
                raise InputError(f"the Kafka setting {name!r} is Skewless's own to set")
            if name not in _SETTINGS:
                raise InputError(f"unknown Kafka setting {name!r}{suggest(name, _SETTINGS)}")

    def consumer(self, **options: object) -> KafkaConsumer:
        """Connected, with no partition assigned. It never commits or resets an offset by itself."""
        ours = {"enable_auto_commit": False, "auto_offset_reset": "none", "isolation_level": "read_committed"}
        config = self._config(KafkaConsumer.DEFAULT_CONFIG, {**ours, "fetch_max_wait_ms": 100, **options})
        return self._connected(_bootstrapped, config)

    def producer(self, **options: object) -> KafkaProducer:
        config = self._config(KafkaProducer.DEFAULT_CONFIG, options)
        return self._connected(KafkaProducer, config)

    @contextlib.contextmanager
    def failing_to(self, action: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedCodecError as error:
            raise StreamError(f"{error}; run: pip install 'kafka-python[lz4,snappy,zstd]'") from None
        except (KafkaError, OSError, ValueError, AssertionError) as error:
            raise StreamError(f"cannot {action} Kafka at {self.brokers}: {self.cause(error)}") from None

    def cause(self, error: BaseException) -> str:
        text = str(error) or type(error).__name__
        for name, value in self._values().items():
            if value and _SECRET.search(name):
                text = text.replace(value, "***")
        return text

    def _connected(self, connect: Callable[..., Any], config: Mapping[str, Any]) -> Any:
        """The client's own time limit does not cover a TLS handshake that is never answered."""
        client: Future[Any] = Future()

        def run() -> None:
            try:
                client.set_result(connect(**config))
            except Exception as error:
                client.set_exception(error)

        threading.Thread(target=run, name="skewless-connect", daemon=True).start()
        with self.failing_to("connect to"):
            if not wait([client], config["bootstrap_timeout_ms"] / 1000 + _GRACE_S).done:
                raise TimeoutError("no answer; check the address, `security_protocol` and `api_version`")
            return client.result()

    def _config(self, known: Mapping[str, object], options: Mapping[str, object]) -> dict[str, object]:
        given = {name: _typed(name, value) for name, value in self._values().items() if name in known}
        servers = [broker.strip() for broker in self.brokers.split(",")]
        ours = {"client_id": "skewless", "metrics_enabled": False, "bootstrap_timeout_ms": 15_000}
        return {**ours, **options, **given, "bootstrap_servers": servers}

    def _values(self) -> dict[str, str]:
        return {_spelled(name): _resolved(name, str(value)) for name, value in self.settings.items()}


def _bootstrapped(**config: Any) -> KafkaConsumer:
    consumer = KafkaConsumer(**config)
    try:
        consumer.bootstrap(config["bootstrap_timeout_ms"])
    except KafkaError:
        consumer.close()
        raise
    return consumer


def checked_topic(name: str) -> str:
    if not _TOPIC.fullmatch(name):
        raise InputError(f"{name!r} is no topic name: use up to 249 letters, digits, '.', '_' and '-'")
    return name


def _spelled(name: str) -> str:
    return name.replace(".", "_")


def _resolved(name: str, value: str) -> str:
    if not value.startswith(_FROM_ENVIRONMENT):
        return value
    if (variable := value.removeprefix(_FROM_ENVIRONMENT)) not in os.environ:
        raise InputError(f"the Kafka setting {name!r} names the variable {variable}, which is not set")
    return os.environ[variable]


def _typed(name: str, value: str) -> object:
    default = _DEFAULTS[name]
    try:
        if name == "api_version":
            return tuple(map(int, value.split(".")))
        if isinstance(default, bool):
            return {"true": True, "false": False}[value.lower()]
        if name == "acks" and value == "all":
            return -1
        return int(value) if isinstance(default, int | float) or name.endswith("_bytes") else value
    except (KeyError, ValueError):
        kind = "true or false" if isinstance(default, bool) else "a whole number"
        wanted = "a version, such as 2.3" if name == "api_version" else kind
        raise InputError(f"the Kafka setting {name!r} must be {wanted}") from None
