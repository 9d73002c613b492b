"""The options of `skewless serve`. The command line reads its defaults here, so this imports little."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skewless.online.stage_logs import KafkaLog

READ_TOKEN_VARIABLE = "SKEWLESS_READ_TOKEN"
WRITE_TOKEN_VARIABLE = "SKEWLESS_WRITE_TOKEN"


@dataclass(frozen=True)
class ServiceSettings:
    """The fields follow the options of `skewless serve`. The two tokens come from the environment."""

    state: Path
    project: Path | None = None
    store: str | None = field(default=None, repr=False)
    log_to: "KafkaLog | None" = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    deadline_ms: int = 1000
    max_pending: int = 256
    max_body_bytes: int = 16 << 20
    access_log: bool = False
    no_auth: bool = False
    read_token: str | None = field(default=None, repr=False)
    write_token: str | None = field(default=None, repr=False)
