"""Compiles scenes, and checks the features that no scene lists."""

from collections.abc import Iterator

from skewless.errors import InputError
from skewless.feature_defs.compiler.features import CheckedGroup, FeatureCatalog
from skewless.feature_defs.compiler.scenes.labels import LabelCompiler
from skewless.feature_defs.compiler.scenes.resolution import FeatureResolver
from skewless.feature_defs.compiler.sources import CheckedSource
from skewless.feature_defs.parsing import ConfigEntry, ConfigPlace, Declarations, Mistakes, Namespace
from skewless.pipelines.columns import KEY_TYPES, DataType
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import MODEL_COLUMNS, REQUEST_TIME, Scene

FIXED_COLUMNS = (REQUEST_ID, REQUEST_TIME, "impression_time", "weight", "verified", "degraded")
_KEPT = "a kept column"


def compile_scenes(
    declarations: Declarations, sources: Namespace[CheckedSource], catalog: FeatureCatalog, mistakes: Mistakes
) -> dict[str, Scene]:
    """Compiles every scene, and then type-checks the remaining features as far as it can."""
    entries = declarations.scenes.values
    columns = {name: columns_of(name, entry) for name, entry in entries.items()}
    scene_columns = frozenset(column for own in columns.values() for column in own.values)
    scenes, unused = {}, dict(catalog.places)
    for name, entry in entries.items():
        resolver = FeatureResolver(
            columns[name], frozenset(entry.part("candidate")), scene_columns, catalog, mistakes
        )
        compiler = LabelCompiler(
            entry, columns[name], _key(entry, columns[name], mistakes), sources, mistakes
        )
        scenes[name] = _scene(
            name, compiler, resolver, _features(entry, columns[name], resolver, catalog, mistakes)
        )
        _check_sample_columns(entry, scenes[name], mistakes)
        for resolved in resolver.types.keys() - columns[name].values.keys():
            unused.pop(resolved, None)
    likely = _likely_columns(list(columns.values()), declarations.sources, catalog)
    if declarations.unread or len(entries) < len(declarations.scenes):
        likely.unread_prefixes = ("",)
    resolver = FeatureResolver(likely, frozenset(), scene_columns, catalog, mistakes)
    for name, place in unused.items():
        with mistakes.at(place):
            resolver.resolve(name, place)
    return scenes


def _scene(
    name: str, compiler: LabelCompiler, resolver: FeatureResolver, features: dict[str, DataType]
) -> Scene:
    entry, labels = compiler.scene, compiler.labels()
    return Scene(
        name,
        entry.part("request").values,
        entry.part("candidate").values,
        compiler.key,
        features,
        reads=resolver.reads,
        derived=resolver.derived,
        across=resolver.across,
        win={**entry.part("win").values, **(MODEL_COLUMNS if "model" in entry else {})},
        impressions=compiler.impressions(),
        labels=labels.valid(),
        negatives=compiler.negatives(labels),
        audit=entry.get("audit", Scene.audit),
        degrades=entry.get("when_unavailable") == "empty",
    )


def columns_of(name: str, entry: ConfigEntry) -> Namespace[DataType]:
    """Returns a namespace of the scene's request and candidate columns."""
    parts = entry.part("request"), entry.part("candidate")
    is_unread = entry.is_broken("request") or entry.is_broken("candidate")
    types = {column: part.get(column) for part in parts for column in part}
    return Namespace("column", types, ("",) if is_unread else (), within=f"scene {name!r}")


def _key(entry: ConfigEntry, columns: Namespace[DataType], mistakes: Mistakes) -> tuple[str, ...]:
    """Returns the valid columns of the key that identifies a candidate.

    The default is the candidate's columns, sorted so that their written order changes no fingerprint.
    """
    candidate = entry.part("candidate")
    types = {column: candidate.get(column) for column in candidate}
    known = Namespace("candidate column", types, columns.unread_prefixes)
    places = entry.part("key").places if "key" in entry else dict(sorted(candidate.places.items()))
    if "key" not in entry and "impressions" not in entry:
        # Nothing joins on this key, so a score or a list among the columns does no harm.
        return tuple(column for column in places if types[column] in KEY_TYPES)
    if candidate and entry.get("key") is not None and not places:
        mistakes.add(entry.place_of("key"), "name at least one candidate column")
    key = []
    for column, place in places.items():
        with mistakes.at(place):
            if known[column] not in KEY_TYPES:
                fix = "" if "key" in entry else "; name the columns that do with `key: [...]`"
                raise InputError(f"{column!r} is {known[column]}, which cannot identify a candidate{fix}")
            key.append(column)
    return tuple(key)


def _features(
    entry: ConfigEntry,
    columns: Namespace[DataType],
    resolver: FeatureResolver,
    catalog: FeatureCatalog,
    mistakes: Mistakes,
) -> dict[str, DataType]:
    features = {}
    for name, place in entry.part("features").places.items():
        with mistakes.at(place):
            if name in columns and name in catalog.features:
                raise InputError(
                    f"{name!r} is both a column of the scene and a feature ({catalog.places[name]})"
                )
            features[name] = resolver.resolve(name, place)
    return features


def _check_sample_columns(entry: ConfigEntry, scene: Scene, mistakes: Mistakes) -> None:
    """Reports any two columns of a sample, or of a winner's record, that would have the same name."""
    taken = dict.fromkeys(FIXED_COLUMNS, "a fixed column of every sample")
    if "model" in entry:
        taken |= dict.fromkeys(MODEL_COLUMNS, "a column that the scene's model fills")
    for name, place, what in _sample_columns(entry):
        if name in taken:
            fix = "leave it out here, or rename it in its source" if what == _KEPT else "choose another name"
            mistakes.add(place, f"{name!r} is already {taken[name]}; {fix}")
        taken.setdefault(name, what)
    for name in (
        (scene.logged_per_winner.keys() & scene.win.keys()) - scene.columns.keys() - scene.features.keys()
    ):
        place = entry.part("win").places.get(name) or entry.place_of("model")
        mistakes.add(place, f"{name!r} is already a feature that the scene needs")


def _sample_columns(entry: ConfigEntry) -> Iterator[tuple[str, ConfigPlace, str]]:
    request, candidate = entry.part("request"), entry.part("candidate")
    # A column that is listed as a feature is still one column.
    features = {
        n: at for n, at in entry.part("features").places.items() if n not in request and n not in candidate
    }
    for what, places in (
        ("a request column", request.places),
        ("a candidate column", candidate.places),
        ("a feature of the scene", features),
        ("a win value", entry.part("win").places),
        (_KEPT, entry.part("impressions").part("keep").places),
        ("a label", entry.part("labels").places),
    ):
        for name, place in places.items():
            yield name, place, what


def _likely_columns(
    scenes: list[Namespace[DataType]], sources: ConfigEntry, catalog: FeatureCatalog
) -> Namespace[DataType]:
    """Guesses the columns of a future scene, in order to check the features that no scene lists yet.

    That scene may have any column of an existing scene or source, and supplies every key. A column's type
    counts as known only if the scenes agree on it, and no key or feature of that name contradicts them.
    """
    types: dict[str, set[DataType | None]] = {}
    for scene in scenes:
        for name, type in scene.values.items():
            types.setdefault(name, {None} if name in catalog.features else set()).add(type)
    for checked in catalog.groups.valid().values():
        for name, type in _supplied_keys(checked, catalog):
            types.setdefault(name, set()).add(type)
    in_sources = (name for source in sources for name in sources.part(source).part("columns"))
    likely = dict.fromkeys(name for name in in_sources if name not in catalog.features)
    likely.update({name: found.pop() if len(found) == 1 else None for name, found in types.items()})
    is_unread = any(scene.unread_prefixes for scene in scenes)
    return Namespace("column", likely, ("",) if is_unread else ())


def _supplied_keys(checked: CheckedGroup, catalog: FeatureCatalog) -> Iterator[tuple[str, DataType]]:
    group = checked.group
    for column, binding in zip(group.key, group.bindings, strict=True):
        if binding not in catalog.features:
            yield binding, group.source.columns[column].type
