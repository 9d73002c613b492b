"""Feast and Flink pin versions of their own, so each has a virtual environment beside this one."""

import os
import sys
from pathlib import Path


def python_of(peer: str) -> Path:
    """By default in `.venv-feast` or `.venv-flink`. `FEAST_VENV` and `FLINK_VENV` name other places."""
    venv = os.environ.get(f"{peer.upper()}_VENV", f"{sys.prefix}-{peer.lower()}")
    return Path(venv).resolve() / "bin" / "python"
