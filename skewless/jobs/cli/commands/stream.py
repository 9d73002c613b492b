"""`stream ingest` and `stream samples`: jobs that run on Kafka topics."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from skewless.errors import InputError
from skewless.jobs.cli import options
from skewless.jobs.cli.commands.samples import label_lines
from skewless.jobs.cli.printing import counted, data_health, print_result, section, share

if TYPE_CHECKING:
    from skewless.jobs.streaming.job import JobStatus


def _address(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536):
        raise click.BadParameter(f"{text!r} is not of the form PORT or HOST:PORT")
    return host or "127.0.0.1", int(port)


def _shared_options(command: options.Command) -> options.Command:
    shared = [
        options.project,
        click.option("--state", required=True, type=options.FOLDER, help="The state folder."),
        click.option("--brokers", required=True, metavar="HOST:PORT", help="Kafka brokers, with commas."),
        options.kafka_settings,
        options.duration("--until-idle", "Stop once the topics have been quiet for this long."),
        click.option("--accept-loss", is_flag=True, help="Go on where messages were deleted unread."),
        click.option("--metrics", metavar="[HOST:]PORT", callback=_address, help="Serve /metrics here."),
        click.option(
            "--engine",
            type=click.Choice(["local", "flink"]),
            default="local",
            show_default=True,
            help="Run in this process, or on Flink.",
        ),
        click.option(
            "--parallelism", type=click.IntRange(1, 1024), help="Flink's parallelism. By default 1."
        ),
        click.option(
            "--flink",
            multiple=True,
            metavar="KEY=VALUE",
            callback=options.pairs,
            help="A Flink setting, such as rest.address for a cluster. May be repeated.",
        ),
        options.as_json,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


@click.group()
def stream() -> None:
    """Run on Kafka topics: ingest, and the sample join.

    A job runs until Ctrl-C or SIGTERM, and goes on from there when it is run again.
    """


@stream.command()
@_shared_options
@options.store
@click.option("--group", metavar="NAME", help="Share the partitions with the other workers of this group.")
def ingest(store: str | None, group: str | None, **given: Any) -> None:
    """Apply the sources' topics to the online store, each message exactly once."""
    from skewless.jobs.streaming.job import IngestJob
    from skewless.jobs.streaming.plan_switching import ingest_under_live_plans

    job = IngestJob(**_job_fields(given), store=store, group=group)
    with _running(given) as (status, stop):
        engine, settings = _engine(given)
        ingest_under_live_plans(
            job, status, stop, lambda job, stop: engine.run_ingest(job, status, stop, *settings)
        )
    summary = {"state": str(given["state"]), **status.ingest_summary(), "warnings": list(job.plan.warnings)}
    rows = {name: f"{n['applied']:,} applied of {n['read']:,} read" for name, n in summary["sources"].items()}
    lines = [f"Ingested {counted(summary['messages'], 'message')} into {summary['state']}."]
    print_result(summary, [*lines, *section("Rows", rows), *data_health(summary)], given["as_json"])


@stream.command()
@options.scene
@_shared_options
@click.option("--out", type=options.PATH_OR_URI, help="A folder that gets Parquet files, exactly once.")
@click.option("--out-topic", metavar="NAME", help="A topic that gets the samples instead, at least once.")
@click.option("--log-topic", metavar="NAME", help="Read the stage logs from this topic, not from STATE.")
@options.labels
@click.option("--eager", is_flag=True, help="Write a sample at once as a negative, and correct it later.")
@options.until("State that the topics, once they are idle, are complete up to this time.")
@options.duration("--lateness", "How far out of order records may come.", "1m")
@options.duration("--idle", "A partition that is silent for this long is not waited for.", "10s")
@options.duration("--roll", "The longest that a sample waits for its file.", "1m")
def samples(
    out: Path | str | None,
    out_topic: str | None,
    labels: tuple[str, ...] | None,
    until_ms: int | None,
    **given: Any,
) -> None:
    """Join stage logs, impressions and labels into samples, live."""
    from skewless.jobs.cli.project import Project
    from skewless.jobs.streaming.job import StreamSamplesJob
    from skewless.jobs.streaming.plan_switching import samples_under_live_plans

    if (out is None) == (out_topic is None):
        raise click.UsageError("give either --out or --out-topic")
    if isinstance(out, str) or (out and out.suffix.lower() in (".csv", ".jsonl", ".tfrecord")):
        raise InputError(f"{out}: a stream writes Parquet files to a folder on a mounted file system")
    job = StreamSamplesJob(
        **_job_fields(given),
        **{
            name: given[name] for name in ("scene", "log_topic", "eager", "lateness_ms", "idle_ms", "roll_ms")
        },
        out=out and out.absolute(),
        out_topic=out_topic,
        labels=labels,
        until_ms=until_ms,
    )
    if out is not None:
        Project.open(job.project, None, {}, out, job.plan).check_output(out, given["state"])
    with _running(given) as (status, stop):
        engine, settings = _engine(given)
        aside = samples_under_live_plans(
            job, status, stop, lambda job, stop: engine.run_samples(job, status, stop, *settings)
        )
    summary = {
        "scene": job.scene,
        "state": str(given["state"]),
        "out": str(out or out_topic),
        "aside": str(aside),
        **status.samples_summary(),
    }
    summary["warnings"] = [*job.plan.warnings, *_sample_warnings(summary)]
    holding = [source for source in status.awaited_sources if source.holds_join]
    if summary["left_out"].get("pending") or any(source.kind == "impression" for source in holding):
        summary["warnings"] += map(str, holding)
    print_result(summary, _sample_lines(summary), given["as_json"])


def _engine(given: Mapping[str, Any]) -> tuple[ModuleType, tuple[object, ...]]:
    """The runner, and the settings that it takes beyond the job's."""
    from skewless.jobs.streaming import local_runner

    if given["engine"] != "flink":
        return local_runner, ()
    from skewless.jobs.streaming.flink import runner

    return runner, (given["parallelism"] or 1, given["flink"])


def _job_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    from skewless.feature_defs.compiler import load
    from skewless.online.kafka import Cluster

    if given["engine"] != "flink" and (given["parallelism"] or given["flink"]):
        raise click.UsageError("--parallelism and --flink need --engine flink")
    return {
        "cluster": Cluster(given["brokers"], given["kafka"]),
        "plan": load(given["folder"]),
        "project": given["folder"].absolute(),
        "state": given["state"].absolute(),
        "until_idle_ms": given["until_idle_ms"],
        "accept_loss": given["accept_loss"],
    }


@contextmanager
def _running(given: Mapping[str, Any]) -> Iterator[tuple["JobStatus", threading.Event]]:
    """The first signal asks the job to finish its step and stop. A second one has its usual effect."""
    from skewless.jobs.streaming.job import JobStatus, serving_metrics

    status, stop = JobStatus(), threading.Event()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def ask_to_stop(number: int, frame: object) -> None:
        restore()
        threading.Thread(target=stop.set).start()  # The interrupted thread may hold the event's lock.

    for number in before:
        signal.signal(number, ask_to_stop)
    try:
        with serving_metrics(status, given["metrics"]):
            yield status, stop
    finally:
        restore()


def _sample_warnings(summary: Mapping[str, Any]) -> Iterator[str]:
    if late := sum(summary["late"].values()):
        yield f"{counted(late, 'record')} came later than --lateness allows, and are in {summary['aside']}"
    for source, count in summary.get("label_gap", {}).items():
        listed = f"{summary['aside']}/label_gap/{source}"
        yield (
            f"gaps in label source {source!r}, or times when its rate fell to a trickle, kept out "
            f"{counted(count, 'sample')}; {listed} has their times"
        )
    if cut := summary.get("partitions_cut_short"):
        yield f"when the join changed, {counted(cut, 'partition')} no longer went back to the open samples"
    if unverified := summary["written"] - summary["verified"]:
        yield f"{unverified:,} of {summary['written']:,} rows do not verify against what was served"
    if summary["left_out"].get("no_win") and not summary["samples"]:
        yield "no impression has closed as a sample, and some met no win; are the stage logs being read?"
    for name, counts in summary["labels"].items():
        if counts.get("unmatched") and not counts.get("matched"):
            yield f"label {name!r} has matched none of its {counted(counts['unmatched'], 'event')}"


def _sample_lines(summary: Mapping[str, Any]) -> list[str]:
    return [
        f"The job has written {counted(summary['written'], 'row')} to {summary['out']}, "
        f"from {counted(summary['impressions'], 'impression')}.",
        f"Verified against what was served: {summary['verified']:,} "
        f"({share(summary['verified'], summary['written'])})",
        *section("Impressions left out", summary["left_out"]),
        *label_lines(summary),
        *section("Late records", summary["late"]),
        *data_health(summary),
    ]
