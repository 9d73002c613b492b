"""Compiles the `fitted` section into what `skewless fit` has to learn."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from skewless.errors import InputError
from skewless.feature_defs.compiler.features import CheckedDerived, FeatureCatalog
from skewless.feature_defs.compiler.scenes import FeatureResolver, columns_of
from skewless.feature_defs.compiler.sources import CheckedSource
from skewless.feature_defs.parsing import (
    AlreadyReported,
    ConfigEntry,
    Declarations,
    Mistakes,
    Namespace,
    in_dependency_order,
)
from skewless.feature_defs.plan import fingerprints_by_name
from skewless.pipelines.columns import BOOL, FLOAT64, INT64, KEY_TYPES, TIMESTAMP
from skewless.pipelines.execution import Fit
from skewless.pipelines.specs import REQUEST_TIME, Ref, Scene, fingerprint, names_in

MAX_BUCKETS = 10_000

_NUMBERS = (BOOL, INT64, FLOAT64, TIMESTAMP)
_TAKES = {"vocabulary": KEY_TYPES, "quantiles": _NUMBERS, "scale": _NUMBERS}
_KIND_OF_OPTION = {"min_count": "vocabulary", "max_size": "vocabulary", "buckets": "quantiles"}


def compile_fits(
    declarations: Declarations,
    sources: Namespace[CheckedSource],
    catalog: FeatureCatalog,
    scenes: Mapping[str, Scene],
    mistakes: Mistakes,
) -> dict[str, Fit]:
    """Returns each fitted transform, after the transforms that it depends on."""
    return _FitCompiler(declarations, sources, catalog, scenes, mistakes).fits()


@dataclass(frozen=True)
class _FitCompiler:
    declarations: Declarations
    sources: Namespace[CheckedSource]
    catalog: FeatureCatalog
    scenes: Mapping[str, Scene]
    mistakes: Mistakes

    def fits(self) -> dict[str, Fit]:
        declared, fits = self.declarations.fitted, {}
        for name in declared:
            with self.mistakes.at(declared.place_of(name)):
                self._check_name(name)
                fits[name] = self._fit(name, declared[name])

        def needs(name: str) -> list[str]:
            return [need for need in fits[name].depends_on if need in fits]

        return {
            name: fits[name] for name in in_dependency_order(fits, needs, declared.place_of, self.mistakes)
        }

    def _check_name(self, name: str) -> None:
        if not name.isidentifier():
            raise InputError(f"an expression could not name {name!r}; use letters, digits and `_`")
        columns = (column for scene in self.scenes.values() for column in scene.columns)
        if name in self.catalog.features or name in (REQUEST_TIME, *columns):
            raise InputError(f"{name!r} is already a feature or a scene's column; choose another name")

    def _fit(self, name: str, entry: ConfigEntry) -> Fit:
        options = {key: entry[key] for key in _KIND_OF_OPTION if key in entry}
        for key in options:
            if _KIND_OF_OPTION[key] != entry["fit"]:
                self.mistakes.add(entry.place_of(key), f"only `fit: {_KIND_OF_OPTION[key]}` takes `{key}`")
        if not 2 <= options.get("buckets", Fit.buckets) <= MAX_BUCKETS:
            self.mistakes.add(entry.place_of("buckets"), f"expected from 2 to {MAX_BUCKETS:,} buckets")
        if ("source" in entry) == ("scene" in entry):
            raise InputError("give either `source` or `scene`, whose rows it learns from")
        fit = replace((self._of_source if "source" in entry else self._of_scene)(name, entry), **options)
        type = fit.of.type
        if (type.element if type.kind == "list" else type) not in _TAKES[fit.kind]:
            takes = ", ".join(map(str, _TAKES[fit.kind]))
            raise InputError(f"`fit: {fit.kind}` takes {takes} or a list of them, but `of` is {type}")
        settings = fit.kind, fit.min_count, fit.max_size, fit.buckets
        return replace(fit, definition=fingerprint(fit.definition, settings))

    def _of_source(self, name: str, entry: ConfigEntry) -> Fit:
        checked = self.sources.pick({entry["source"]: entry.place_of("source")}, self.mistakes)[
            entry["source"]
        ]
        of, where = (
            checked.typed(entry, "of", self.mistakes),
            checked.typed(entry, "where", self.mistakes, BOOL),
        )
        if of is None or (where is None and "where" in entry):
            raise AlreadyReported
        definition = fingerprint(checked.source.narrowed(names_in(of, where)), of, where)
        return Fit(name, entry["fit"], checked.source, of, definition, where=where)

    def _of_scene(self, name: str, entry: ConfigEntry) -> Fit:
        """Compiles a fit to one feature of a scene. The scene is cut down to that feature, listed or not."""
        if "where" in entry:
            raise InputError("`where` goes with `source`; make the feature null where it should not count")
        known: Namespace[Scene] = self.declarations.namespace("scenes", "scene")
        known.values.update(self.scenes)
        scene = known.pick({entry["scene"]: entry.place_of("scene")}, self.mistakes)[entry["scene"]]
        columns = columns_of(scene.name, self.declarations.scenes[scene.name])
        resolver = FeatureResolver(
            columns, frozenset(scene.candidate), frozenset(), self.catalog, self.mistakes
        )
        of = Ref(entry["of"], resolver.resolve(entry["of"], entry.place_of("of")))
        scene = replace(
            scene,
            features={of.name: of.type},
            reads=resolver.reads,
            derived=resolver.derived,
            across=resolver.across,
        )
        features = map(self.catalog.features.values.get, resolver.derived)
        needs = {need for one in features if isinstance(one, CheckedDerived) for need in one.derived.fitted}
        definition = fingerprint(scene.name, fingerprints_by_name(scene).get(of.name))
        return Fit(name, entry["fit"], scene, of, definition, tuple(sorted(needs)))
