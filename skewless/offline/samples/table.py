"""The columns and metadata of a table of samples, for the batch job and the stream alike."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from skewless.errors import InputError, suggest
from skewless.feature_defs.plan import training_metadata
from skewless.offline.io.writers import with_metadata
from skewless.pipelines.columns import TIMESTAMP, Column
from skewless.pipelines.jit import Bools, Floats, Ints
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import Scene


def selected_labels(scene: Scene, labels: Sequence[str] | None) -> list[str]:
    """Returns the labels in the scene's order, by default all. Raises if the scene can have no samples."""
    if scene.impressions is None:
        raise InputError(f"scene {scene.name!r} has no `impressions`, so it has no samples")
    for name in labels or ():
        if name not in scene.labels:
            raise InputError(f"scene {scene.name!r} has no label {name!r}{suggest(name, scene.labels)}")
    return [name for name in scene.labels if labels is None or name in labels]


def sample_columns(
    scene: Scene,
    column: Callable[[str], Column],
    *,
    request_ms: Ints,
    impression_ms: Ints,
    features: Mapping[str, Column],
    labels: Mapping[str, Column],
    weights: Floats,
    verified: Bools,
    degraded: Bools | None = None,
) -> dict[str, Column]:
    """Lays out the columns.

    `column` gives the request id and the request, candidate, kept and win columns.
    """
    assert scene.impressions is not None
    is_degraded = np.zeros_like(verified) if degraded is None else degraded
    return {
        REQUEST_ID: column(REQUEST_ID),
        "request_time": Column.ints(request_ms, type=TIMESTAMP),
        "impression_time": Column.ints(impression_ms, type=TIMESTAMP),
        **{name: column(name) for name in (*scene.columns, *scene.impressions.keep, *scene.win)},
        **{name: features[name] for name in scene.features},
        **labels,
        "weight": Column.floats(weights),
        "verified": Column.bools(verified),
        **({"degraded": Column.bools(is_degraded)} if scene.degrades else {}),
    }


def described(
    table: pa.Table, scene: Scene, labels: Sequence[str], description: Mapping[str, object]
) -> pa.Table:
    """Returns the table with the metadata that `Feed` reads."""
    if isinstance(backfilled := description.get("backfilled"), list):
        description = {**description, "served": [name for name in scene.features if name not in backfilled]}
    about = {**description, "labels": list(labels), **training_metadata(scene, labels)}
    return with_metadata(table, about)
