"""A folder of YAML to a Plan. Each pass reads only the results of those before it, and notes its mistakes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from skewless.feature_defs.compiler.features import (
    CheckedDerived,
    FeatureCatalog,
    FittedConstants,
    about_of,
    add_reused_groups,
    compile_features,
)
from skewless.feature_defs.compiler.fit_targets import FitCompiler
from skewless.feature_defs.compiler.scenes import compile_scenes, refuse_leakage
from skewless.feature_defs.compiler.sources import compile_sources, locate_models, locate_sources
from skewless.feature_defs.expressions import project_operators
from skewless.feature_defs.parsing import (
    Declarations,
    Learned,
    Mistakes,
    read_declarations,
    read_fitted,
    read_project,
)
from skewless.feature_defs.plan import About, Plan
from skewless.pipelines.execution import Fit
from skewless.pipelines.specs import Scene, Source, fingerprint


class Compiled(NamedTuple):
    """While any of the `fits` is `due`, the plan holds stand-ins and must not be served."""

    plan: Plan
    fits: Mapping[str, Fit]
    due: list[Fit]


def load(folder: str | Path) -> Plan:
    """Compile every YAML file in and below `folder`. Raises DefinitionError with all the mistakes found."""
    return compile_project(Path(folder)).plan


def compile_project(folder: Path, learned: Mapping[str, Learned] | None = None) -> Compiled:
    """With `learned` in place of the fitted files, a transform that is not fitted is no mistake."""
    mistakes = Mistakes()
    declarations = read_declarations(read_project(folder, mistakes), mistakes)
    known = learned if learned is not None else _learned_on_disk(declarations, folder, mistakes)
    fitted = FittedConstants(declarations.fitted, known or {})
    with project_operators(declarations.operators, folder, mistakes):
        sources = compile_sources(declarations, mistakes)
        catalog = compile_features(declarations, sources, fitted, mistakes)
        add_reused_groups(declarations, catalog, mistakes)
        scenes = compile_scenes(declarations, sources, catalog, mistakes)
        fits = FitCompiler(declarations, sources, catalog, scenes, mistakes).fits()
    if learned is None and known is not None:
        fitted.require(fits, folder, mistakes)
    mistakes.raise_if_any()
    plan = _plan(declarations, {name: sources[name].source for name in declarations.sources}, catalog, scenes)
    refuse_leakage(plan, fits, declarations.sources, declarations.scenes, mistakes)
    mistakes.raise_if_any()
    return Compiled(plan, fits, [fit for fit in fits.values() if not fitted.is_current(fit)])


def _learned_on_disk(
    declarations: Declarations, folder: Path, mistakes: Mistakes
) -> Mapping[str, Learned] | None:
    """None if the fitted files cannot be read."""
    if not declarations.fitted:
        return {}
    with mistakes.at(next(iter(declarations.fitted.places.values()))):
        return read_fitted(folder)
    return None


def _plan(
    declarations: Declarations, sources: dict[str, Source], catalog: FeatureCatalog, scenes: dict[str, Scene]
) -> Plan:
    locations = locate_sources(declarations)
    groups = {name: checked.group for name, checked in catalog.groups.valid().items()}
    features = catalog.features.valid()
    # The order of a scene's features is the model's input layout; no other mapping's order means anything.
    layouts = {name: tuple(scene.features) for name, scene in scenes.items()}
    return Plan(
        fingerprint(sources, groups, scenes, layouts),
        sources,
        locations,
        groups,
        {name: feature.derived for name, feature in features.items() if isinstance(feature, CheckedDerived)},
        scenes,
        _about(declarations, catalog),
        () if scenes or locations or catalog.places else ("the project's files define nothing",),
        models=locate_models(declarations),
    )


def _about(declarations: Declarations, catalog: FeatureCatalog) -> dict[str, dict[str, About]]:
    sections = {"source": declarations.sources, "group": declarations.groups, "scene": declarations.scenes}
    about = {kind: {name: about_of(section[name]) for name in section} for kind, section in sections.items()}
    return {**about, "feature": catalog.about}
