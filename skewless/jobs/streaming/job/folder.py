"""Finds and locks a job's own folder under the state folder. One process may hold it at a time."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from skewless.errors import InputError, StateError
from skewless.files import PARTIAL_SUFFIX, FileLock, make_folder, replace_file
from skewless.jobs.streaming.job.specs import StreamSamplesJob
from skewless.online.state import read_notes_file
from skewless.pipelines.formats.state_folder import encode_notes, layout
from skewless.pipelines.joins.live import Channels
from skewless.pipelines.specs import fingerprint

_MANIFEST = "job.json"
_OUT_MARKER = "_skewless-stream.json"
_CHANGES = {
    "engine": "another --engine",
    "eager": "the other choice of --eager",
    "log_topic": "another --log-topic",
    "join": "--eager and other impressions, labels, key or negatives, or other definitions of their sources",
}


@dataclass(frozen=True)
class JobFolder:
    """A job's folder. Its state is split into `buckets` parts, a number that is fixed at its first run."""

    path: Path
    buckets: int


@contextmanager
def locked_job_folder(
    state: Path, name: str, fixed_options: Mapping[str, object], buckets: int
) -> Iterator[JobFolder]:
    """Locks a job's folder. Raises if the job is running, or was started with other `fixed_options`."""
    path = state / layout.STREAMS / name
    make_folder(path)
    with closing(FileLock(path / "job.lock")) as lock, ExitStack() as held:
        if not lock.acquire():
            raise StateError(f"this job is already running: another process holds {lock.path}")
        held.callback(lock.release)
        if not (path / _MANIFEST).exists():
            replace_file(path / _MANIFEST, encode_notes({**fixed_options, "buckets": buckets}))
        saved = read_notes_file(path / _MANIFEST)
        for key, value in fixed_options.items():
            if saved.get(key) != value:
                raise StateError(
                    f"the job in {path} was started with {_CHANGES[key]}; "
                    "restore that, or start a new job by naming another output"
                )
        yield JobFolder(path, saved["buckets"])


@contextmanager
def samples_folder(
    job: StreamSamplesJob, channels: Channels, engine: str, buckets: int = 1
) -> Iterator[JobFolder]:
    """Locks the folder of the samples job that writes this output.

    An output folder has a file that names its job, so the output may be moved or removed.
    """
    join = join_fingerprint(channels) if job.eager else None  # No other join can correct what it has sent.
    fixed_options = {"engine": engine, "eager": job.eager, "log_topic": job.log_topic, "join": join}
    name = f"samples-{fingerprint(job.scene, job.out_topic)}" if job.out is None else _job_of(job, job.out)
    with locked_job_folder(job.state, name, fixed_options, buckets) as folder:
        yield folder


def join_fingerprint(channels: Channels) -> str:
    """Returns a fingerprint of the definitions that the join's state depends on. Features are not in it."""
    scene = channels.scene
    return fingerprint(
        scene.name,
        channels.impressions,
        channels.labels,
        channels.selected,
        channels.carried,
        scene.negatives,
    )


def _job_of(job: StreamSamplesJob, out: Path) -> str:
    marker = out / _OUT_MARKER
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; a stream writes a folder of Parquet files")
    make_folder(out)
    if not marker.exists():
        if not all(path.name.endswith(_OUT_MARKER + PARTIAL_SUFFIX) for path in out.iterdir()):
            raise InputError(f"{out} is not empty, and no stream has written it; name a new folder")
        name = f"samples-{secrets.token_hex(8)}"
        make_folder(job.state / layout.STREAMS / name)
        replace_file(marker, encode_notes({"job": name}))
    name = Path(str(read_notes_file(marker)["job"])).name
    if not (job.state / layout.STREAMS / name).is_dir():
        raise StateError(f"{out} was written by a job that {job.state} does not hold; name a new folder")
    return name
