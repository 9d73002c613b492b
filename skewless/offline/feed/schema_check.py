"""Checks that all samples of a feed have the same features and labels, with the same meanings."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.feed.batch import Batcher
from skewless.offline.io.writers import SampleMetadata
from skewless.pipelines.columns import DataType, declared_type
from skewless.pipelines.specs import ModelSpec, fingerprint, input_mismatches


class SchemaCheck:
    """Compares each file or message with the batcher's spec, and with those that were checked before it.

    `origin` names the samples that the spec was taken from. Others may then have no feature or label beyond
    it, since that would be dropped unnoticed. It is None for a spec that the user chose.
    """

    def __init__(self, batcher: Batcher, origin: str | None) -> None:
        self._batcher, self._origin = batcher, origin
        self._types: dict[str, tuple[DataType, str]] = {}
        self._fingerprints: dict[str, tuple[str, str]] = {}
        self._negative_rates: set[float | None] = set()

    @property
    def negative_rate(self) -> float | None:
        """The negative sampling rate of all the samples so far, or None if they disagree."""
        return next(iter(self._negative_rates)) if len(self._negative_rates) == 1 else None

    def check(self, where: str, metadata: SampleMetadata, types: Mapping[str, pa.DataType]) -> None:
        """Raises an `InputError` that names each difference. `where` names these samples in later errors."""
        if faults := list(self._against_spec(metadata.spec)):
            spec = "the feed's spec" if self._origin is None else f"those of {self._origin}"
            raise InputError(
                f"their features and labels do not match {spec}: {', '.join(faults)}; "
                "build them again, leave them out, or pass a `spec` that all of the samples meet"
            )
        self._batcher.check(types)
        if faults := list(self._against_earlier(where, metadata, types)):
            raise InputError(f"{', '.join(faults)}; build them again, or leave them out")
        self._negative_rates.add(metadata.spec.negative_rate)

    def _against_spec(self, offered: ModelSpec) -> Iterator[str]:
        spec = self._batcher.spec
        yield from input_mismatches(spec.inputs, offered)
        yield from (f"label {name!r} is missing" for name in spec.labels if name not in offered.labels)
        if self._origin is not None:
            features = spec.fingerprints
            yield from (f"{name!r} is extra" for name in offered.fingerprints if name not in features)
            yield from (f"label {name!r} is extra" for name in offered.labels if name not in spec.labels)

    def _against_earlier(
        self, where: str, metadata: SampleMetadata, types: Mapping[str, pa.DataType]
    ) -> Iterator[str]:
        """Compares the types and definitions of labels and carried columns, which a spec does not record."""
        spec = self._batcher.spec
        defined = {**metadata.spec.fingerprints, **metadata.fingerprints}
        for name in dict.fromkeys((*spec.labels, *self._batcher.others)):
            type = declared_type(types[name])
            first_type, first = self._types.setdefault(name, (type, where))
            if type != first_type:
                yield f"{name!r} is {type} here and {first_type} in {first}"
            elif name in defined:
                first_definition, first = self._fingerprints.setdefault(name, (defined[name], where))
                if defined[name] != first_definition:
                    yield f"{name!r} has another definition than in {first}"


def layout_fingerprint(spec: ModelSpec) -> str:
    """Hashes the order and the definitions of a model's inputs, and the names of its labels."""
    return fingerprint(list(spec.fingerprints.items()), spec.labels)


def check_continues(saved_layout: str | None, spec: ModelSpec) -> None:
    """Raises if a feed that takes its spec from the samples differs from the one that saved its cursor."""
    if saved_layout not in (None, layout_fingerprint(spec)):
        raise InputError(
            "the cursor was saved by a feed with other features or labels, or with them in another order; "
            "pass the `spec` of the model that is being trained"
        )
