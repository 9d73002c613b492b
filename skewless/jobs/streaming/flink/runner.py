"""The Flink runner. The command stays with its job, and publishes what each checkpoint has committed."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from skewless.errors import InputError
from skewless.jobs.streaming.flink.records import Mark, SinkReport
from skewless.jobs.streaming.flink.submission import REPORTS, Submission, files_of, require_flink
from skewless.jobs.streaming.ingest import streamed_leaves
from skewless.jobs.streaming.job import (
    IngestJob,
    JobStatus,
    SilenceReporter,
    StreamSamplesJob,
    locked_job_folder,
    samples_folder,
)
from skewless.jobs.streaming.samples import Outbox, checked_channels
from skewless.jobs.streaming.topics import MessageDecoder
from skewless.online.state import StateFolder

_LAST_TAKEN = b"last report file"
_LOOK_EVERY_S = 0.1
_KEEP_EMPTIED_S = 900


def run_ingest(
    job: IngestJob, status: JobStatus, stop: threading.Event, parallelism: int, settings: Mapping[str, str]
) -> None:
    require_flink()
    if parallelism > 1 and job.store is None:
        raise InputError("the embedded store has one writer; --parallelism above 1 needs --store redis://...")
    if job.group is not None:
        raise InputError("on Flink, --parallelism shares the partitions out; leave out --group")
    MessageDecoder(job.plan, job.project, streamed_leaves(job).values())
    job.cluster.consumer().close()
    StateFolder(job.state).close()

    def take(name: str, reports: list[SinkReport]) -> None:
        for report in reports:
            status.counts.update(report.counts)

    with locked_job_folder(job.state, f"ingest-{parallelism}", {}, _buckets(parallelism)) as folder:
        _follow_job(Submission(job, folder, files_of(folder, 0), parallelism, settings), status, stop, take)


def run_samples(
    job: StreamSamplesJob,
    status: JobStatus,
    stop: threading.Event,
    parallelism: int,
    settings: Mapping[str, str],
) -> Path:
    """Runs the sample join until `stop` is set or the job is done. Returns the side output's folder."""
    require_flink()
    channels = checked_channels(job)
    job.cluster.consumer().close()
    with ExitStack() as opened:
        folder = opened.enter_context(samples_folder(job, channels, "flink", _buckets(parallelism)))
        outbox = opened.enter_context(closing(Outbox(job, channels, folder)))
        status.counts = outbox.counts
        files = files_of(folder, outbox.generation)
        # A crash may have come between taking this file and emptying it.
        if taken := outbox.store.get([_LAST_TAKEN])[0]:
            _empty(files / REPORTS / taken.decode())

        def take(name: str, reports: list[SinkReport]) -> None:
            counts = sum((Counter(report.counts) for report in reports), Counter[str]())
            outputs = b"".join(report.outputs for report in reports)
            watermarks_ms = [(report.sender, report.mark.watermark_ms) for report in reports]
            outbox.commit(outputs, counts, [(_LAST_TAKEN, name.encode())], watermarks_ms)
            outbox.store.sync()
            status.counts = outbox.counts

        silences = SilenceReporter(job, outbox.counts)

        def publish(mark: Mark) -> None:
            status.awaited_sources = silences.report(mark.progress, status.counts)
            outbox.publish()

        submission = Submission(outbox.job, folder, files, parallelism, settings)
        last = _follow_job(submission, status, stop, take, publish)
        status.awaited_sources = silences.report(last.progress, status.counts)
        outbox.publish(is_last=True)
        return outbox.aside


def _buckets(parallelism: int) -> int:
    """Flink places keys by hash, so it takes more buckets than subtasks to keep most of them busy."""
    return 1 if parallelism == 1 else 2 * parallelism


def _follow_job(
    submission: Submission,
    status: JobStatus,
    stop: threading.Event,
    take: Callable[[str, list[SinkReport]], None],
    publish: Callable[[Mark], None] = lambda mark: None,
) -> Mark:
    """Stays with the job until it ends, and gives its last mark."""
    latest: dict[int, SinkReport] = {}
    lags: dict[str, Mapping[str, int]] = {}

    def collect() -> Mark:
        for name, reports in _committed(submission.reports):
            take(name, reports)
            for report in reports:
                if report.sender not in latest or report.serial > latest[report.sender].serial:
                    latest[report.sender] = report
                    lags.update(report.lags)
        buckets = range(submission.run.buckets)
        mark = Mark.merged([latest[bucket].mark if bucket in latest else Mark() for bucket in buckets])
        status.watermark_ms = mark.watermark_ms
        status.lag = {name: lag for reader in lags.values() for name, lag in reader.items()}
        return mark

    with closing(submission):
        # Flink takes no savepoint of a job before it is running, which a report of this run shows.
        while (mark := collect()).run_id != submission.run.id or not (mark.is_done or stop.is_set()):
            publish(mark)
            submission.check()
            time.sleep(_LOOK_EVERY_S)
        submission.stop()
    return collect()


def _committed(folder: Path) -> Iterator[tuple[str, list[SinkReport]]]:
    """Each file of reports that has not been taken, oldest first. It is emptied once the caller has it.

    It is not removed until much later, since a job that recovers looks for the files that it last committed.
    """
    entries = os.scandir(folder) if folder.exists() else ()
    files = {Path(entry): entry.stat() for entry in entries if entry.name.startswith("part-")}
    newest_s = max((stat.st_mtime for stat in files.values() if stat.st_size), default=0)
    for path in sorted(files, key=lambda path: (files[path].st_mtime_ns, path)):
        if files[path].st_size:
            yield path.name, list(map(SinkReport.decode, path.read_bytes().splitlines()))
            _empty(path)
        elif files[path].st_mtime < newest_s - _KEEP_EMPTIED_S:
            path.unlink()


def _empty(path: Path) -> None:
    with path.open("wb") as file:
        os.fsync(file.fileno())
