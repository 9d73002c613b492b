"""A job on Flink, from its last checkpoint or savepoint to the savepoint that ends it."""

import contextlib
import importlib.util
import json
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import urllib3

from skewless.errors import StreamError
from skewless.files import replace_file
from skewless.jobs.streaming.job import IngestJob, JobFolder, StreamSamplesJob

REPORTS = "reports"


def require_flink() -> None:
    if importlib.util.find_spec("pyflink") is None:
        raise StreamError("--engine flink needs PyFlink; in Skewless's folder, run: pip install '.[flink]'")
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=home and os.path.join(home, "bin")):
        raise StreamError(
            "--engine flink needs Java 17 or 21; on Debian, run: apt-get install default-jre-headless"
        )


def files_of(folder: JobFolder, generation: int) -> Path:
    """Where Flink keeps the state and the reports of one of a job's joins."""
    return folder.path / f"flink-{generation}"


class Submission:
    """The job writes its reports to `reports`. Leaving without `stop` cancels it and keeps its checkpoint."""

    def __init__(
        self,
        job: IngestJob | StreamSamplesJob,
        folder: JobFolder,
        files: Path,
        parallelism: int,
        settings: Mapping[str, str],
    ) -> None:
        self._folder, self._files, self.reports = folder.path, files, files / REPORTS
        (self._folder / "log").mkdir(exist_ok=True)
        os.environ.setdefault("FLINK_LOG_DIR", str(self._folder / "log"))
        # The Python inside the JVM takes its packages from the first one on the path.
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        # Otherwise PyFlink starts a Beam worker pool here, which thread mode never uses.
        os.environ.setdefault("_python_worker_execution_mode", "process")
        from skewless.jobs.streaming.flink import graphs
        from skewless.jobs.streaming.flink.functions import JobRun

        self.run = JobRun(secrets.token_hex(8), folder.buckets, self._folder / "failure.txt")
        self.run.failure_file.unlink(missing_ok=True)
        with self._failing_to("start the job"):
            self._cancel_orphan()
            for older in {*self._folder.glob("flink-*")} - {files}:
                shutil.rmtree(older)
            if (latest := self._latest_snapshot()) is not None:
                settings = {**settings, "execution.state-recovery.path": latest.as_uri()}
            settings = {**settings, "$internal.pipeline.job-id": self._note_job(settings)}
            env = graphs.environment(files, parallelism, settings)
            self._client = graphs.submit(env, job, self.run, self.reports)
            self._result = self._client.getJobExecutionResult()

    def check(self) -> None:
        """Raises if the job has failed or ended."""
        with self._failing_to("run the job"):
            if self.run.failure_file.exists():
                raise StreamError(self.run.failure_file.read_text())
            if self._result.isDone():
                self._result.get()
                raise StreamError("the Flink job was ended from outside; run this command again to resume it")

    def stop(self) -> None:
        """Returns once everything before the savepoint is committed."""
        from pyflink.java_gateway import get_gateway

        # The Python client's own method for this fails in Flink 2.3.
        native = get_gateway().jvm.org.apache.flink.core.execution.SavepointFormatType.NATIVE
        with self._failing_to("stop the job with a savepoint"):
            saved = self._client.stopWithSavepoint(False, (self._files / "savepoints").as_uri(), native).get()
            self._result.get()
        shutil.rmtree(self._files / "checkpoints", ignore_errors=True)
        for older in (self._files / "savepoints").iterdir():
            if not saved.endswith(older.name):
                shutil.rmtree(older, ignore_errors=True)
        (self._folder / "remote.json").unlink(missing_ok=True)

    def close(self) -> None:
        with contextlib.suppress(StreamError), self._failing_to("cancel the job"):
            if not self._result.isDone():
                self._client.cancel().get()
                self._result.get()

    def _latest_snapshot(self) -> Path | None:
        found = [
            *self._files.glob("checkpoints/*/chk-*/_metadata"),
            *self._files.glob("savepoints/*/_metadata"),
        ]
        return max(found, key=lambda path: path.stat().st_mtime_ns).parent if found else None

    def _note_job(self, settings: Mapping[str, str]) -> str:
        """A job on a cluster outlives a command that is killed, so the next one must be able to find it."""
        job_id = secrets.token_hex(16)
        if host := settings.get("rest.address"):
            scheme = "https" if settings.get("security.ssl.rest.enabled") == "true" else "http"
            url = f"{scheme}://{host}:{settings.get('rest.port', '8081')}/jobs/{job_id}"
            replace_file(self._folder / "remote.json", json.dumps({"url": url}))
        return job_id

    def _cancel_orphan(self) -> None:
        note = self._folder / "remote.json"
        if not note.exists():
            return
        url = json.loads(note.read_bytes())["url"]
        try:
            while _is_running(url):
                _ask(f"{url}?mode=cancel", "PATCH")
                time.sleep(0.5)
        except urllib3.exceptions.HTTPError as error:
            raise StreamError(
                f"cannot tell whether the earlier run at {url} has ended: {error}. If it has, remove {note}"
            ) from None
        note.unlink()

    @contextlib.contextmanager
    def _failing_to(self, action: str) -> Iterator[None]:
        from py4j.protocol import Py4JError
        from pyflink.util.exceptions import JavaException

        try:
            yield
        except (Py4JError, JavaException) as error:
            if self.run.failure_file.exists():
                raise StreamError(self.run.failure_file.read_text()) from None
            lines = str(error).splitlines()
            cause = next(
                (line for line in reversed(lines) if line.startswith("Caused by: ")), " ".join(lines[:2])
            )
            raise StreamError(
                f"Flink could not {action}: {cause.removeprefix('Caused by: ')}. "
                f"See its log in {self._folder / 'log'}"
            ) from None


def _is_running(url: str) -> bool:
    answer = _ask(url, "GET")
    return answer.status == 200 and answer.json()["state"] not in ("CANCELED", "FAILED", "FINISHED")


def _ask(url: str, method: str) -> urllib3.BaseHTTPResponse:
    """Calls Flink's REST API, which answers 404 for a forgotten job and 409 for one that has ended."""
    answer = urllib3.request(method, url, timeout=30)
    if answer.status >= 400 and answer.status not in (404, 409):
        raise urllib3.exceptions.HTTPError(f"it answered with status {answer.status}")
    return answer
