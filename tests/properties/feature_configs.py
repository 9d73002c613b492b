"""Random feature definitions for whatever the registry holds. No aggregate is named here."""

from random import Random

from skewless.errors import SignatureError
from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES, aggregation
from skewless.pipelines.specs.definitions import Window
from skewless.pipelines.specs.expressions import Ref
from tests.properties.worlds import SCALARS, VALUE_COLUMNS

_ANY_OPTION = {"count": 2, "duration": 10, "shares": (0.5,)}
_WRITTEN_OPTIONS = {
    "count": [1, 2, 5],
    "duration": ["3ms", "50ms", "1h"],
    "shares": [[0.5], [0.9, 0, 0.25, 1]],
}
_FILTERS = ["flag", "whole > 0", 'text != "a" or real < 0.25']


def _accepts(function: str, of: str | None, by: str | None = None, aligned: tuple[str, ...] = ()) -> bool:
    def ref(column):
        return column and Ref(column, VALUE_COLUMNS[column])

    options = {name: _ANY_OPTION[option.kind] for name, option in AGGREGATES[function].options.items()}
    try:
        aggregation(
            function, Window(10), of=ref(of), by=ref(by), aligned=tuple(map(ref, aligned)), options=options
        )
    except SignatureError:
        return False
    return True


def accepted_inputs(function: str) -> list[str | None]:
    """The columns that the aggregate takes as `of`, and None if it needs none."""
    return [of for of in [None, *VALUE_COLUMNS] if _accepts(function, of)]


def plain(rng: Random, function: str, of: str | None) -> dict:
    step = rng.choice(["exact", "exact", "5ms", "16ms", "40ms"])
    lengths = ["40ms", "75ms", "200ms", "all"] + (["1ms", "7ms"] if step == "exact" else [])
    windows = rng.sample(lengths, 2)
    feature = {"agg": function, "windows": windows, "step": step} | ({"of": of} if of else {})
    for name, option in AGGREGATES[function].options.items():
        # A count with a default sizes a sketch, whose error has no useful bound when it is tiny.
        is_size = option.kind == "count" and option.default is not None
        feature[name] = rng.choice([32, option.default] if is_size else _WRITTEN_OPTIONS[option.kind])
    if rng.random() < 0.3:
        feature["where"] = rng.choice(_FILTERS)
    if rng.random() < 0.3:
        feature["cap"] = rng.choice([1, 3, 8])
    return feature


def variants(rng: Random, function: str) -> list[dict]:
    """The aggregate over every input that it accepts, then by category and as a sequence, where it can be."""
    inputs = accepted_inputs(function)
    features = [plain(rng, function, of) for of in inputs]
    by_category = [(of, by) for of in inputs for by in VALUE_COLUMNS if _accepts(function, of, by)]
    features += [
        plain(rng, function, of) | {"by": by} for of, by in rng.sample(by_category, min(4, len(by_category)))
    ]
    for columns in (rng.sample(list(SCALARS), width) for width in (1, 3)):
        if _accepts(function, columns[0], aligned=tuple(columns)):
            features.append(plain(rng, function, None) | {"of": columns, "age": rng.random() < 0.7})
    return features


def mixture(rng: Random, count: int) -> list[dict]:
    return [rng.choice(variants(rng, function)) for function in rng.choices(list(AGGREGATES), k=count)]


def named(prefix: str, features: list[dict]) -> dict[str, dict]:
    return {f"{prefix}{number}": feature for number, feature in enumerate(features)}


def served_names(features: dict[str, dict]) -> list[str]:
    """The names that a scene lists to get all of these stored features."""
    names = []
    for name, feature in features.items():
        stems = [name]
        if isinstance(feature.get("of"), list):
            stems = [f"{name}_{column}" for column in feature["of"] + ["age"] * feature["age"]]
        names += (
            [f"{stem}_{window}" for stem in stems for window in feature["windows"]]
            if "agg" in feature
            else stems
        )
    return names
