"""Describes a scene in its samples' metadata, so that a trainer does not need the project's folder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from skewless.feature_defs.plan.feature_fingerprints import fingerprints_by_name
from skewless.pipelines.execution import model_inputs_of
from skewless.pipelines.joins import REQUEST_ID, match_columns, needed_labels
from skewless.pipelines.specs import (
    NUMBERS,
    REQUEST_TIME,
    ModelSpec,
    Scene,
    fingerprint,
    names_in,
    spec_document,
    varying_by_candidate,
)


def training_metadata(scene: Scene, labels: Sequence[str]) -> dict[str, Any]:
    """Returns the metadata that the training feed reads from samples that have these labels."""
    spec = model_spec(scene, labels)
    in_spec, defined = spec.fingerprints, fingerprints_by_name(scene)
    others = {name: defined[name] for name in scene.features if name not in in_spec}
    others |= {name: _label_fingerprint(scene, name) for name in labels}
    return {"spec": {**spec_document(spec), "other_fingerprints": others}, "per_request": _per_request(scene)}


def model_spec(scene: Scene, labels: Sequence[str] = ()) -> ModelSpec:
    """Returns the spec of a model that is trained on the scene's samples with these labels."""
    fingerprints, negatives = fingerprints_by_name(scene), scene.negatives
    inputs = tuple(one._replace(fingerprint=fingerprints[one.name]) for one in model_inputs_of(scene))
    rate = negatives.rate if negatives and negatives.label in needed_labels(scene, labels) else 1.0
    return ModelSpec(scene.name, inputs, tuple(n for n in labels if scene.labels[n].type in NUMBERS), rate)


def _label_fingerprint(scene: Scene, name: str) -> str:
    """Fingerprints a label's whole definition, down to the columns of the source that it reads."""
    label = scene.labels[name]
    source = label.source or (scene.impressions.source if scene.impressions else None)
    match = match_columns(scene, label) if label.source else ()
    read = source and source.narrowed([*match, *names_in(label.where, label.of)])
    after = label.after and _label_fingerprint(scene, label.after)
    return fingerprint(replace(label, source=read, match=match, after=after))


def _per_request(scene: Scene) -> list[str]:
    """Returns the columns of a sample that are the same for all candidates of a request."""
    varying = varying_by_candidate(scene)
    names = dict.fromkeys((REQUEST_ID, REQUEST_TIME, *scene.request, *scene.features))
    return [name for name in names if name not in varying]
