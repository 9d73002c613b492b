"""Follows each difference down a scene's features to the ones at fault."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skewless.consistency.causes.records import Records
from skewless.consistency.differences import differing, patched, rounded
from skewless.feature_defs.parsing.schema import Cause
from skewless.feature_defs.plan import fingerprints_by_name
from skewless.pipelines.columns import Column
from skewless.pipelines.execution import Program
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import (
    REQUEST_TIME,
    GroupRead,
    Scene,
    direct_inputs,
    evaluation_order,
    reads_by_feature,
    upstream_of,
)


class Root(NamedTuple):
    """A cause, and the feature in which it arose."""

    cause: Cause
    feature: str


Blame = dict[Root, Bools]
"""The rows of one feature that each root had a part in."""


@dataclass(frozen=True)
class Cases:
    """Rows to be traced. `served` has every value of the scene that served; `offline`, of the present one.

    `calls` has a code for each row's call if all candidates are here, and is None for winners.
    """

    served: Mapping[str, Column]
    offline: Mapping[str, Column]
    time_ms: Ints
    pins: Ints
    calls: Ints | None = None


class Tracer:
    """Takes each value from offline to served in three steps, and blames those that move it.

    First the definition that served replaces the present one. Then the served inputs replace the offline
    ones, and pass on their own blame. Then, for a stored feature, the archive replaces the files.
    """

    def __init__(self, present: Scene, scene: Scene, cases: Cases, records: Records) -> None:
        self._scene, self._cases, self._records = scene, cases, records
        self._inputs = direct_inputs(scene)
        now, then = (
            ({}, {}) if present == scene else (fingerprints_by_name(present), fingerprints_by_name(scene))
        )
        self._redefined = {name for name in then if now.get(name) != then[name]}
        # The offline value of each input. One that is gone from the present scene is computed on the way.
        self._offline = {name: cases.served[name] for name in (*scene.columns, REQUEST_TIME)}
        self._blame: dict[str, Blame] = {}

    def trace(self, across: Mapping[str, Blame]) -> dict[str, Blame]:
        """`across` has the blame of features that look across candidates, if these rows are only winners."""
        for step in evaluation_order(self._scene):
            if isinstance(step, GroupRead):
                self._trace_group(step)
            elif step in self._scene.across and self._cases.calls is None:
                self._settle(step, self._cases.served[step], across.get(step, {}))
            else:
                self._trace_derived(step)
        return self._blame

    def _trace_group(self, read: GroupRead) -> None:
        cases, bindings = self._cases, read.group.bindings
        names = [name for name in read.features if self._needs_tracing(name)]
        self._offline |= {name: cases.served[name] for name in read.features}
        if not names:
            return
        read = replace(read, features=tuple(names))
        trial = self._records.trial(read, cases.served, cases.time_ms, cases.pins)
        found = before = {name: trial.offline(name) for name in names}
        if self._differing(bindings):
            by_offline_keys = self._records.trial(read, self._offline, cases.time_ms, cases.pins)
            before = {name: by_offline_keys.offline(name) for name in names}
        for name in names:
            own = trial.causes(name, cases.served[name], cases.pins == DEGRADED_PIN)
            blame = {Root(cause, name): rows for cause, rows in own.items()}
            rekeyed = differing(before[name], found[name])
            for binding in self._differing(bindings):
                _add(blame, self._blame[binding], rekeyed)
            self._settle(name, before[name], blame)

    def _trace_derived(self, name: str) -> None:
        cases, changed = self._cases, self._differing(self._inputs[name])
        if not changed and not self._needs_tracing(name):
            self._offline[name] = cases.served[name]
            return
        program, length = Program({name: self._scene.derived[name]}), len(cases.time_ms)

        def value(inputs: Mapping[str, Column]) -> Column:
            return program.run(inputs, length, cases.calls)[name].broadcast(length)

        given = (*self._inputs[name], REQUEST_TIME)
        inputs = {input: cases.served[input] for input in given}
        before, found = value({input: self._offline[input] for input in given}), value(inputs)
        blame = self._unfounded(name, found)
        if name in self._scene.across:
            self._inherit_from_rivals(blame, changed, differing(before, found))
        else:
            self._inherit(blame, changed, inputs, lambda trial: differing(value(trial), found))
        self._settle(name, before, blame)

    def _inherit(
        self,
        blame: Blame,
        changed: list[str],
        inputs: dict[str, Column],
        moves: Callable[[Mapping[str, Column]], Bools],
    ) -> None:
        """An input is not to blame in the rows where its offline value gives the served result too."""
        for name in changed:
            mattered = moves({**inputs, name: self._offline[name]})
            spared = np.flatnonzero(~mattered)
            inputs[name] = patched(inputs[name], spared, self._offline[name].take(spared))
            _add(blame, self._blame[name], mattered)

    def _inherit_from_rivals(self, blame: Blame, changed: list[str], moved: Bools) -> None:
        calls = self._cases.calls
        assert calls is not None
        for name in changed:
            spread = {root: np.isin(calls, calls[rows]) for root, rows in self._blame[name].items()}
            _add(blame, spread, moved)

    def _unfounded(self, name: str, found: Column) -> Blame:
        """Where a value was logged that its inputs do not give. Then a replayed input is not as served."""
        served = self._cases.served[name]
        rows, nearly = differing(found, served), rounded(found, served)
        logged = self._scene.features.keys() | self._scene.logged_per_request.keys()
        if self._cases.calls is None:
            logged |= self._scene.logged_per_winner.keys()
        stored = set(reads_by_feature(self._scene))
        replayed = sorted(upstream_of(self._inputs, name) & stored - logged)
        roots = [Root("store_fault", feature) for feature in replayed] or [Root("unexplained", name)]
        return {Root("rounding", name): rows & nearly} | dict.fromkeys(roots, rows & ~nearly)

    def _settle(self, name: str, before: Column, blame: Blame) -> None:
        """`before` is what the served definition gives from the offline inputs."""
        offline = self._cases.offline.get(name, before)
        self._offline[name] = offline if offline.type == before.type else before
        if name in self._redefined and (name not in self._scene.across or self._cases.calls is not None):
            blame = blame | {Root("definition_changed", name): differing(offline, before)}
        differs = differing(offline, self._cases.served[name])
        self._blame[name] = {}
        _add(self._blame[name], blame, differs)
        explained = np.logical_or.reduce([~differs, *self._blame[name].values()])
        _add(self._blame[name], {Root("unexplained", name): ~explained}, differs)

    def _needs_tracing(self, name: str) -> bool:
        offline = self._cases.offline.get(name)
        return offline is None or bool(differing(offline, self._cases.served[name]).any())

    def _differing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._blame.get(name)]


def _add(blame: Blame, more: Blame, among: Bools) -> None:
    for root, rows in more.items():
        if (rows := rows & among).any():
            blame[root] = blame[root] | rows if root in blame else rows
