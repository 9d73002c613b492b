"""Compiles a folder of YAML into a Plan. `compile_project` is the list of passes, in order.

Each pass reads only the results of those before it. A pass records its mistakes and goes on, so one run
reports all of them.
"""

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
from skewless.feature_defs.compiler.fit_targets import compile_fits
from skewless.feature_defs.compiler.scenes import compile_scenes, refuse_leakage
from skewless.feature_defs.compiler.sources import (
    check_locations,
    compile_sources,
    locate_models,
    locate_sources,
)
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
    """The result of compiling a project.

    `fits` are its fitted transforms, and `due` are those that must still be fitted. While any is due, the
    plan holds placeholder constants and must not be served.
    """

    plan: Plan
    fits: Mapping[str, Fit]
    due: list[Fit]


def load(folder: str | Path) -> Plan:
    """Compiles a project's definitions into a plan.

    It reads every `*.yaml` and `*.yml` file in and below the folder, except in hidden folders, state folders,
    `tests` and `deploy`. It also reads `fitted/`, and imports the modules named under `operators`. It reads
    none of the sources' data.

    Args:
        folder: The project's folder.

    Returns:
        The plan, which `backfill`, `Online` and `Spark` take.

    Raises:
        DefinitionError: The definitions have mistakes. The error lists all of them, by file and line.
        InputError: The folder does not exist, or holds no YAML file.

    >>> skewless.load(".")
    <Plan ... of scenes ['feed']>
    """
    return compile_project(Path(folder)).plan


def compile_project(folder: Path, learned: Mapping[str, Learned] | None = None) -> Compiled:
    """Runs every pass, and raises `DefinitionError` with all the mistakes found.

    `skewless fit` passes `learned`, which replaces the files in fitted/. A transform that is not fitted yet
    is then no mistake.
    """
    mistakes = Mistakes()
    # 1. Read the YAML files, and check their keys against the schema.
    declarations = read_declarations(read_project(folder, mistakes), mistakes)
    # 2. Read the constants that `skewless fit` has learned.
    known = learned if learned is not None else _learned_on_disk(declarations, folder, mistakes)
    fitted = FittedConstants(declarations.fitted, known or {})
    # 3. Import the project's own operators, so that expressions can call them.
    with project_operators(declarations.operators, folder, mistakes):
        # 4. Sources: type their columns, times, ids and filters, and check where their rows are.
        sources = compile_sources(declarations, mistakes)
        check_locations(declarations, mistakes)
        # 5. Features: type the stored ones, group by group, and parse the derived ones.
        catalog = compile_features(declarations, sources, fitted, mistakes)
        # 6. Groups with `use`: copy a group's features under another key and prefix.
        add_reused_groups(declarations, catalog, mistakes)
        # 7. Scenes: type the derived features, give each group its stage, and check the labels.
        scenes = compile_scenes(declarations, sources, catalog, mistakes)
        # 8. Fitted transforms: work out what each must learn from.
        fits = compile_fits(declarations, sources, catalog, scenes, mistakes)
    # 9. Report the transforms that were never fitted, or whose definitions have changed since.
    if learned is None and known is not None:
        fitted.require(fits, folder, mistakes)
    mistakes.raise_if_any()
    # 10. Freeze the plan and fingerprint it.
    plan = _plan(declarations, {name: sources[name].source for name in declarations.sources}, catalog, scenes)
    # 11. Refuse label leakage. This pass needs the whole plan.
    refuse_leakage(plan, fits, declarations.sources, declarations.scenes, mistakes)
    mistakes.raise_if_any()
    return Compiled(plan, fits, [fit for fit in fits.values() if not fitted.is_current(fit)])


def _learned_on_disk(
    declarations: Declarations, folder: Path, mistakes: Mistakes
) -> Mapping[str, Learned] | None:
    """Reads the files in fitted/. Reports a mistake and returns None if they cannot be read."""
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
