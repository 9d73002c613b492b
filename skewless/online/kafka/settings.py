"""Converts users' client settings from text to what kafka-python takes. No error message shows a value."""

import os
import ssl
from collections.abc import Iterable, Mapping
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.net.sasl import SASL_MECHANISMS

from skewless.errors import InputError, suggest

_FROM_ENVIRONMENT = "env:"
_DEFAULTS: dict[str, Any] = {**KafkaProducer.DEFAULT_CONFIG, **KafkaConsumer.DEFAULT_CONFIG}
# Users may not set these, since exactly-once processing depends on them.
_RESERVED = {"bootstrap_servers", "group_id", "enable_auto_commit", "auto_offset_reset", "transactional_id"}
_SETTINGS = {
    name
    for name, default in _DEFAULTS.items()
    if isinstance(default, str | int | float | None)
    and not name.endswith(("serializer", "_provider", "_context"))
    and name not in _RESERVED
}
# These are checked here, since the client would treat a misspelt protocol as PLAINTEXT.
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": tuple(SASL_MECHANISMS),
}


def check_names(names: Iterable[str]) -> None:
    for name in map(_python_name, names):
        if name in _RESERVED:
            raise InputError(f"the Kafka setting {name!r} is Skewless's own to set")
        if name not in _SETTINGS:
            raise InputError(f"unknown Kafka setting {name!r}{suggest(name, _SETTINGS)}")


def typed_settings(settings: Mapping[str, str]) -> dict[str, Any]:
    """Returns the settings in their own types. It refuses security settings that the client would ignore."""
    values = {
        _python_name(name): _typed(_python_name(name), _resolved(name, str(v)))
        for name, v in settings.items()
    }
    protocol = str(values.get("security_protocol", "PLAINTEXT"))
    for layer in ("SSL", "SASL"):
        given = [name for name in values if name.startswith(f"{layer.lower()}_")]
        if given and layer not in protocol:
            raise InputError(f"the Kafka setting {given[0]!r} needs a `security_protocol` with {layer} in it")
    if "SASL" in protocol and "sasl_mechanism" not in values:
        raise InputError(f"the Kafka protocol {protocol} needs a `sasl_mechanism`")
    return values


def tls_context(values: Mapping[str, Any]) -> ssl.SSLContext:
    """Returns the TLS context for these settings.

    The one that the client would build ignores `ssl_ciphers`, fails on `ssl_crlfile`, and hides the error for
    a file that it cannot read.
    """
    name = "ssl_cafile"
    try:
        context = ssl.create_default_context(cafile=values.get(name))
        context.check_hostname = values.get("ssl_check_hostname", True)
        if certificate := values.get(name := "ssl_certfile"):
            # With no password at all, OpenSSL would ask the terminal for one.
            context.load_cert_chain(certificate, values.get("ssl_keyfile"), values.get("ssl_password", ""))
        if revoked := values.get(name := "ssl_crlfile"):
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if ciphers := values.get(name := "ssl_ciphers"):
            context.set_ciphers(ciphers)
    except OSError as error:
        others = ", with `ssl_keyfile` and `ssl_password`" if name == "ssl_certfile" else ""
        raise InputError(f"cannot use the Kafka setting {name!r}{others}: {error}") from None
    return context


def _python_name(name: str) -> str:
    return name.replace(".", "_")


def _resolved(name: str, value: str) -> str:
    if not value.startswith(_FROM_ENVIRONMENT):
        return value
    if (variable := value.removeprefix(_FROM_ENVIRONMENT)) not in os.environ:
        raise InputError(f"the Kafka setting {name!r} names the variable {variable}, which is not set")
    return os.environ[variable]


def _typed(name: str, value: str) -> object:
    if name in _CHOICES:
        if value.upper() not in _CHOICES[name]:
            raise InputError(f"the Kafka setting {name!r} must be one of {', '.join(_CHOICES[name])}")
        return value.upper()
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
