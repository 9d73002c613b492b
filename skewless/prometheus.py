"""Prometheus's text format, for the service, the streaming jobs and the monitor."""

from collections.abc import Mapping

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def heading(family: str, meaning: str | None = None, *, kind: str | None = None) -> str:
    """By default a family is a counter if its name ends in `_total`, and else a gauge."""
    kind = kind or ("counter" if family.endswith("_total") else "gauge")
    return (f"# HELP {family} {meaning}\n" if meaning else "") + f"# TYPE {family} {kind}\n"


def sample_line(name: str, labels: Mapping[str, str], value: float) -> str:
    pairs = ",".join(f'{label}="{text.translate(_ESCAPES)}"' for label, text in labels.items())
    return f"{name}{{{pairs}}} {value}\n" if pairs else f"{name} {value}\n"
