"""`serve`: the HTTP service."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.online.service.settings import READ_TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE, ServiceSettings


def _count(name: str, default: int, help: str) -> Callable[[options.Command], options.Command]:
    return click.option(
        name, type=click.IntRange(min=1), metavar="N", default=default, show_default=True, help=help
    )


@click.command()
@options.project
@click.option("--state", required=True, type=options.FOLDER, help="The state folder; made if it is missing.")
@options.store
@click.option("--host", default=ServiceSettings.host, show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=ServiceSettings.port,
    show_default=True,
    help="0 picks a free one.",
)
@_count("--workers", ServiceSettings.workers, "Processes that serve. Give one for each core.")
@options.duration("--deadline", "How long a lookup may wait for its turn and for the store.", "1s")
@_count("--max-pending", ServiceSettings.max_pending, "Requests that a worker holds before it answers 429.")
@_count("--max-body-bytes", ServiceSettings.max_body_bytes, "A larger body gets 413.")
@click.option("--access-log", is_flag=True, help="Log a line for every request.")
@click.option("--no-auth", is_flag=True, help="Need no token, even on an address other than loopback.")
@click.option("--log-topic", metavar="NAME", help="Send the stage logs to this Kafka topic too.")
@click.option("--brokers", metavar="HOST:PORT", help="The Kafka brokers of --log-topic, with commas.")
@options.kafka_settings
def serve(
    folder: Path, log_topic: str | None, brokers: str | None, kafka: dict[str, str], **given: Any
) -> None:
    """Serve features over HTTP, until SIGTERM or Ctrl-C.

    On any address but loopback, callers need the bearer tokens in SKEWLESS_READ_TOKEN (features, wins and
    metrics) and SKEWLESS_WRITE_TOKEN (events).
    """
    from skewless.feature_defs.compiler import load
    from skewless.files import scratch_folder
    from skewless.online.service.server import supervisor
    from skewless.online.stage_logs import KafkaLog

    if not given["deadline_ms"]:
        raise click.BadParameter("it must be longer than 0", param_hint="--deadline")
    if log_topic and brokers:
        given["log_to"] = KafkaLog(brokers, log_topic, kafka)
    elif log_topic or brokers or kafka:
        raise click.UsageError("--log-topic and --brokers go together, and --kafka needs them")
    given["project"] = folder.absolute()
    read_token, write_token = map(os.environ.get, (READ_TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE))
    with scratch_folder("serve") as scratch:
        supervisor.serve(
            load(folder), ServiceSettings(**given, read_token=read_token, write_token=write_token), scratch
        )
