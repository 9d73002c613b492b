"""Follows each difference down a scene's features to the ones at fault."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skewless.consistency.causes.replays import Replay, replay
from skewless.consistency.causes.sources import SourceComparison
from skewless.consistency.differences import differing, patched, rounded
from skewless.feature_defs.parsing.schema import Cause
from skewless.feature_defs.plan import fingerprints_by_name
from skewless.offline.engines import Partitioned, add_up
from skewless.offline.lookup import SceneRows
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


class Cases(NamedTuple):
    """Rows to be traced. `served` has every value of the scene that served, and `offline` of the present one.

    `calls` has a code for each row's call if all of its candidates are here, and is None for winners.
    """

    served: Mapping[str, Column]
    offline: Mapping[str, Column]
    time_ms: Ints
    pins: Ints
    calls: Ints | None = None

    def needs_tracing(self, name: str) -> bool:
        return name not in self.offline or bool(differing(self.offline[name], self.served[name]).any())


class _Trace(NamedTuple):
    """What is known so far. `offline` has the offline values of the features that were traced."""

    offline: Mapping[str, Column]
    blame: Mapping[str, Blame]


def trace_causes(
    present: Scene,
    scene: Scene,
    cases: Partitioned[Cases],
    sources: SourceComparison,
    across: Partitioned[dict[str, Blame]] | None = None,
) -> Partitioned[dict[str, Blame]]:
    """Returns, for each value of the `scene` that served, the roots of its differences.

    `across` has the blame of features that look across candidates, if the cases are only winners.
    """
    now, then = ({}, {}) if present == scene else (fingerprints_by_name(present), fingerprints_by_name(scene))
    tracer = partial(_Tracer, scene, {name for name in then if now.get(name) != then[name]})
    traced = cases.map(lambda own: set(filter(own.needs_tracing, reads_by_feature(scene)))).total()
    trace, across = cases.map(lambda _: _Trace({}, {})), across or cases.map(lambda _: {})

    def derive(names: Sequence[str]) -> Partitioned[_Trace]:
        return Partitioned.together(
            [cases, trace, across], lambda own, so_far, blame: tracer(own, so_far).trace_derived(names, blame)
        )

    def look_up(read: GroupRead, so_far: Partitioned[_Trace], blamed: set[str]) -> Partitioned[_Trace]:
        differences = sources.by_key(read.group)
        as_served = by_offline_keys = replay(
            read, cases.map(lambda own: SceneRows(own.served, own.time_ms, own.pins)), differences
        )
        if blamed.intersection(read.group.bindings):
            rekeyed = cases.combine(
                so_far, lambda own, known: SceneRows({**own.served, **known.offline}, own.time_ms, own.pins)
            )
            by_offline_keys = replay(read, rekeyed, differences)
        return Partitioned.together(
            [cases, so_far, as_served, by_offline_keys],
            lambda own, known, *replays: tracer(own, known).trace_group(read, *replays),
        )

    waiting: list[str] = []
    for step in evaluation_order(scene):
        if not isinstance(step, GroupRead):
            waiting.append(step)
        elif names := tuple(name for name in step.features if name in traced):
            stored, blamed = (
                derive(waiting)
                .map(lambda own: (own, {name for name in own.blame if own.blame[name]}))
                .persist()
            )
            trace, waiting = look_up(replace(step, features=names), stored, add_up(blamed)), []
    return derive(waiting).map(lambda own: dict(own.blame))


class _Tracer:
    """Takes each value from offline to served in three steps, and blames the steps that move it.

    1. The definition that served replaces the present one.
    2. The served inputs replace the offline ones, and pass on their own blame.
    3. For a stored feature, the archive replaces the files.
    """

    def __init__(self, scene: Scene, redefined: Collection[str], cases: Cases, so_far: _Trace) -> None:
        self._scene, self._redefined, self._cases, self._inputs = (
            scene,
            redefined,
            cases,
            direct_inputs(scene),
        )
        # An input that was not traced has the same value on both sides.
        self._offline, self._blame = ChainMap(dict(so_far.offline), dict(cases.served)), dict(so_far.blame)

    def trace_derived(self, names: Sequence[str], across: Mapping[str, Blame]) -> _Trace:
        for name in names:
            if name in self._scene.across and self._cases.calls is None:
                self._settle(name, self._cases.served[name], across.get(name, {}))
            else:
                self._trace_derived(name)
        return _Trace(self._offline.maps[0], self._blame)

    def trace_group(
        self, read: GroupRead, as_served: Mapping[str, Replay], by_offline_keys: Mapping[str, Replay]
    ) -> _Trace:
        for name in read.features:
            own = as_served[name].causes(self._cases.served[name], self._cases.pins == DEGRADED_PIN)
            blame, before = (
                {Root(cause, name): rows for cause, rows in own.items()},
                by_offline_keys[name].offline,
            )
            for binding in self._differing(read.group.bindings):
                _add(blame, self._blame[binding], differing(before, as_served[name].offline))
            self._settle(name, before, blame)
        return _Trace(self._offline.maps[0], self._blame)

    def _trace_derived(self, name: str) -> None:
        cases, changed = self._cases, self._differing(self._inputs[name])
        if not changed and not cases.needs_tracing(name):
            return
        program, length = Program({name: self._scene.derived[name]}), len(cases.time_ms)

        def value(inputs: Mapping[str, Column]) -> Column:
            return program.run(inputs, length, cases.calls)[name].broadcast(length)

        given = (*self._inputs[name], REQUEST_TIME)
        inputs = {input: cases.served[input] for input in given}
        before, found = value({input: self._offline[input] for input in given}), value(inputs)
        blame = self._unfounded(name, found)
        if name in self._scene.across:
            self._inherit_from_candidates(blame, changed, differing(before, found))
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

    def _inherit_from_candidates(self, blame: Blame, changed: list[str], moved: Bools) -> None:
        calls = self._cases.calls
        assert calls is not None
        for name in changed:
            spread = {root: np.isin(calls, calls[rows]) for root, rows in self._blame[name].items()}
            _add(blame, spread, moved)

    def _unfounded(self, name: str, found: Column) -> Blame:
        """Blames the rows whose logged value does not follow from its inputs. A rebuilt input is then off."""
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
        """Records a feature's blame. `before` is what the served definition gives from offline inputs."""
        offline = self._cases.offline.get(name, before)
        self._offline[name] = offline if offline.type == before.type else before
        if name in self._redefined and (name not in self._scene.across or self._cases.calls is not None):
            blame = blame | {Root("definition_changed", name): differing(offline, before)}
        differs = differing(offline, self._cases.served[name])
        self._blame[name] = {}
        _add(self._blame[name], blame, differs)
        explained = np.logical_or.reduce([~differs, *self._blame[name].values()])
        _add(self._blame[name], {Root("unexplained", name): ~explained}, differs)

    def _differing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._blame.get(name)]


def _add(blame: Blame, more: Blame, among: Bools) -> None:
    for root, rows in more.items():
        if (rows := rows & among).any():
            blame[root] = blame[root] | rows if root in blame else rows
