"""Learning a project's fitted transforms from its history, and writing them into the project."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from skewless.errors import InputError, suggest
from skewless.feature_defs.compiler import compile_project
from skewless.feature_defs.parsing import (
    MANIFEST,
    VOCABULARY_FILES,
    Learned,
    manifest_text,
    read_fitted,
    vocabularies_in,
    vocabulary_file,
)
from skewless.feature_defs.plan import Plan
from skewless.files import make_folder, replace_file
from skewless.jobs.admin.replay_calls import impressions_as_rows
from skewless.offline.lookup import History, features_at, request_rows
from skewless.pipelines.columns import INT64_MAX, STRING, Column
from skewless.pipelines.execution import (
    Fit,
    FitSummary,
    call_codes,
    count_values,
    evaluate,
    learn,
    summarize_counts,
)
from skewless.pipelines.specs import Scene, Source, SourceRows, TimeColumn, names_in


class Fitting:
    """Fits `names`, or everything if there are none, and whatever else is missing or stale."""

    def __init__(self, folder: Path, names: Collection[str] = ()) -> None:
        self._folder = folder
        stored = read_fitted(folder) if names else {}
        self._kept = {name: learned for name, learned in stored.items() if name not in names}
        self._compiled = compile_project(folder, self._kept)
        if not self._compiled.fits:
            raise InputError(f"there is nothing to fit: {folder} has no `fitted` section")
        for name in names:
            if name not in self._compiled.fits:
                raise InputError(f"unknown fitted transform {name!r}{suggest(name, self._compiled.fits)}")

    @property
    def plan(self) -> Plan:
        """Before `run`, it is good only for reading sources."""
        return self._compiled.plan

    @property
    def scenes(self) -> list[Scene]:
        """Those whose rows something is to be learned from."""
        return [fit.rows for fit in self._compiled.due if isinstance(fit.rows, Scene)]

    def run(self, count: Callable[[Fit, int], FitSummary], until_ms: int | None) -> dict[str, Learned]:
        """What was learned. Nothing is written unless all of it was, and the project compiles with it."""
        fresh: dict[str, Learned] = {}
        while due := {fit.name: fit for fit in self._compiled.due}:
            ready = [fit for fit in due.values() if due.keys().isdisjoint(fit.depends_on)]
            if again := [fit.name for fit in ready if fit.name in fresh]:
                raise InputError(f"the definition of {again[0]!r} changed while it was being fitted")
            for fit in ready:
                summary = count(fit, INT64_MAX if until_ms is None else until_ms)
                fresh[fit.name] = Learned(fit.definition, summary.rows, until_ms, learn(fit, summary))
            self._compiled = compile_project(self._folder, self._kept | fresh)
        _write(self._folder, {name: (self._kept | fresh)[name] for name in self._compiled.fits})
        return fresh


@dataclass
class LocalCounter:
    """Counts in this process. `rows` stand in for the impressions of every scene."""

    history: History
    rows: Path | str | None
    time: TimeColumn
    warnings: list[str] = field(default_factory=list)

    def count(self, fit: Fit, until_ms: int) -> FitSummary:
        if isinstance(fit.rows, Source):
            values = source_values(fit, self.history.rows(fit.rows), until_ms)
        else:
            values = self._scene_values(fit, fit.rows, until_ms)
        return summarize_counts(fit, count_values(values))

    def _scene_values(self, fit: Fit, scene: Scene, until_ms: int) -> Column:
        if self.rows is not None:
            rows = request_rows(scene, self.rows, self.time)
        elif scene.impressions is not None:
            rows = impressions_as_rows(scene, self.history)
        else:
            raise InputError(f"cannot fit {fit.name!r}: scene {scene.name!r} has no impressions; give --rows")
        early = np.flatnonzero(rows.time_ms < until_ms)
        columns = {name: column.take(early) for name, column in rows.columns.items()}
        time_ms, requests = rows.time_ms[early], None
        if scene.across:
            ids = rows.extra("request_id", STRING) or Column.nulls(STRING, len(rows))
            requests, _ = call_codes(scene, ids.take(early), time_ms, columns)
        computed = features_at(scene, columns, time_ms, self.history.rows, requests=requests)
        self.warnings += computed.warnings
        return evaluate(fit.of, computed.columns, len(early))


def source_values(fit: Fit, rows: SourceRows, until_ms: int) -> Column:
    """The values in those of the deduplicated rows that a request at `until_ms` could see."""
    assert isinstance(fit.rows, Source)
    happened = rows.time_ms < until_ms if fit.rows.kind == "events" else rows.time_ms <= until_ms
    seen = np.flatnonzero(happened & (rows.arrival_ms <= until_ms) & ~rows.are_deleted)
    columns = {name: rows.columns[name].take(seen) for name in names_in(fit.of, fit.where)}
    values = evaluate(fit.of, columns, len(seen))
    return (
        values if fit.where is None else values.null_unless(evaluate(fit.where, columns, len(seen)).is_true)
    )


def _write(folder: Path, learned: Mapping[str, Learned]) -> None:
    files = {folder / vocabulary_file(one.name, one.digest): one.parquet for one in vocabularies_in(learned)}
    earlier = set((folder / MANIFEST).parent.glob(VOCABULARY_FILES))
    try:
        make_folder((folder / MANIFEST).parent)
        for path, content in files.items():
            replace_file(path, content)
        replace_file(folder / MANIFEST, manifest_text(learned))
    except OSError as error:
        for path in files.keys() - earlier:
            path.unlink(missing_ok=True)
        raise InputError(f"cannot write {(folder / MANIFEST).parent}: {error.strerror}") from error
    for path in earlier - files.keys():
        path.unlink(missing_ok=True)
