"""Fits a project's transforms in the order of their dependencies, and writes them into the project."""

import copy
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
from skewless.jobs.project.fit.values import FitValues
from skewless.offline.engines import Compute, Span
from skewless.offline.lookup import History, needed_bytes
from skewless.pipelines.columns import INT64_MAX
from skewless.pipelines.execution import Fit, FitSummary, learn
from skewless.pipelines.specs import Scene, TimeColumn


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
        """The compiled plan. Before `run`, it is good only for reading sources."""
        return self._compiled.plan

    @property
    def scenes(self) -> list[Scene]:
        """The scenes whose rows something is to be learned from."""
        return [fit.rows for fit in self._compiled.due if isinstance(fit.rows, Scene)]

    def run(self, count: Callable[[Fit, int], FitSummary], until_ms: int | None) -> dict[str, Learned]:
        """Returns what was learned. Nothing is written unless all of it was, and the project compiles."""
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


class Fitted(NamedTuple):
    """Holds a summary of what was learned by name, and the fingerprint of the plan that results."""

    summaries: dict[str, dict[str, Any]]
    warnings: list[str]
    plan: str


def run_fit(
    fitting: Fitting,
    history: History,
    compute: Compute,
    rows: Path | str | None,
    time: TimeColumn,
    until_ms: int | None,
    days: range | None = None,
) -> Fitted:
    """Fits and writes the transforms, on the engine that `compute` picks.

    `rows` stand in for impressions. With `days`, which count from 1970, only their rows are learned from.
    """

    def estimate(enough: float) -> float:
        size = partial(needed_bytes, history.plan, history.plan.sources.values(), rows=rows, enough=enough)
        return max(map(size, fitting.scenes)) if fitting.scenes else size()

    def attempt(sources: History) -> Fitted:
        own, values = copy.copy(fitting), FitValues(sources, rows, time, Span.of_days(days))
        summaries = {name: one.summary for name, one in own.run(values.summarize, until_ms).items()}
        empty = [name for name, summary in summaries.items() if summary.get("size") == 0]
        warnings = [
            *values.warnings,
            *(f"{name!r} has no entries, so all values get one id" for name in empty),
        ]
        return Fitted(summaries, warnings, own.plan.fingerprint)

    return compute.run(
        lambda engine: (sources := history.on(engine)).run(partial(attempt, sources)), estimate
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
