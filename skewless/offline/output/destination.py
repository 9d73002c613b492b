"""Runs a job, on the engine that suits it, into one file, one folder, a folder for each day, or a table."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from skewless.errors import InputError
from skewless.files import Place, commit_folder, draft_folder
from skewless.offline.engines import Compute, MemoryEstimate
from skewless.offline.index import DayInputs
from skewless.offline.io.table_folders import LAKE_FORMATS, table_format
from skewless.offline.io.writers import FILE_IN_FOLDER, output_format, refuse_foreign, write_tables
from skewless.offline.lookup import History
from skewless.offline.output.daily import write_days
from skewless.offline.output.sinks import FileSink, Job, JobSummary, run_job, send_in_order, tables_in_order
from skewless.offline.output.tables import TableOutput
from skewless.pipelines.specs import Scene, fingerprint


@dataclass(frozen=True)
class Destination:
    """Where a job's rows go. With `days`, which count from 1970, each day gets a folder of its own.

    With `fill`, only the days that are not up to date are written.
    """

    place: Place
    format: str
    days: range | None = None
    fill: bool = False

    def write(
        self,
        history: History,
        compute: Compute,
        job: Job,
        *,
        scene: Scene,
        about: Mapping[str, object],
        estimate: MemoryEstimate,
        inputs: DayInputs,
    ) -> JobSummary:
        """Runs the job and writes its rows.

        `about` goes into manifests, and so does a digest of each of a day's `inputs`.
        """
        fingerprints = {"plan": history.plan.fingerprint, "scene": fingerprint(scene)}
        about = {**about, "scene": scene.name, "fingerprints": fingerprints}
        if self.days:
            with compute.open(in_memory=False) as engine:
                return write_days(
                    history.on(engine), job, self.place, self.format, self.days, about, inputs, fill=self.fill
                )
        if self.format in LAKE_FORMATS:
            table = TableOutput(self.place, self.format, is_daily=False)
            return compute.run(
                lambda engine: self._write_table(history.on(engine), job, about, table), estimate
            )
        if compute.engine == "spark" and self.format == "parquet":
            return compute.run(lambda engine: self._write_folder(history.on(engine), job, about), estimate)
        if not self.place.info().is_file and self.place.entries().keys() - {FILE_IN_FOLDER}:
            raise InputError(
                f"cannot write {self.place}: it is a folder, and this run writes one file; name a file"
            )
        return compute.run(lambda engine: self._write_file(history.on(engine), job), estimate)

    def _write_file(self, history: History, job: Job) -> JobSummary:
        engine, result = history.engine, run_job(history, job, send_in_order)
        history.release()
        write_tables(result.schema, tables_in_order(engine, result), self.place, self.format)
        return JobSummary(result.summary, result.warnings)

    def _write_folder(self, history: History, job: Job, about: Mapping[str, object]) -> JobSummary:
        folder, run = self.place.absolute, secrets.token_hex(6)
        refuse_foreign(folder)
        with _staging_beside(folder, run) as staging:
            sink = FileSink(staging, run, self.format, is_daily=False)
            result = run_job(history, job, sink)
            staged = sink.staged(result, None, {**about, "counts": result.summary})
            commit_folder(staged.folder, folder, staged.manifest)
        return JobSummary(result.summary, result.warnings)

    def _write_table(
        self, history: History, job: Job, about: Mapping[str, object], table: TableOutput
    ) -> JobSummary:
        with table.staging() as staging:
            sink = FileSink(staging, secrets.token_hex(6), self.format, is_daily=False)
            result = run_job(history, job, sink)
            table.publish(None, sink.staged(result, None, {**about, "counts": result.summary}))
        return JobSummary(result.summary, result.warnings)


def destination_format(place: Place, format: str | None) -> str:
    """Returns `format` if it is given, else that of the table at `place`, else the one in its name.

    Raises InputError if `place` is a table of another format, or lies inside a table.
    """
    existing, absolute = table_format(place), place.absolute
    for above in () if existing else PurePosixPath(absolute.path).parents:
        if table_format(table := replace(absolute, path=str(above).rstrip("/"))):
            raise InputError(
                f"cannot write {place}: it is inside the table {table}, whose upkeep would remove it"
            )
    if existing and (existing not in LAKE_FORMATS or format not in (None, existing)):
        raise InputError(
            f"cannot write {format or 'rows'} to {place}, as it is a table in {existing.title()} format"
        )
    return existing or (format if format in LAKE_FORMATS else output_format(place, format))


@contextmanager
def _staging_beside(folder: Place, run: str) -> Iterator[Place]:
    """Gives a folder to stage files in. A killed run's stay on an object store, which has no locks."""
    if folder.root:
        staging = replace(folder, path=f"{folder.path.removesuffix(folder.name)}.skewless-{run}.tmp")
        try:
            yield staging
        finally:
            staging.remove()
    else:
        with folder.failing_to("write"):
            Path(folder.path).parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(Path(folder.path)) as draft:
            yield Place.of(draft)
