"""Names the inputs that a day's output rests on. Its manifest has a record of each, with a digest."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from skewless.offline.engines import Span
from skewless.offline.index.history import IndexedHistory
from skewless.offline.lookup import visible_span
from skewless.pipelines.specs import Group, Scene, Source

Dependency = Callable[[Mapping[str, Any] | None], dict[str, Any]]
"""Returns an input's record as it is now. It is given the record to compare with, if there is one."""

DayInputs = Callable[[IndexedHistory, Span, bool], dict[str, Dependency]]
"""Returns what the rows in a span rest on, by name. The flag says whether samples had features backfilled."""

FEATURES = "features"


def span_read(requests: Span, group: Group) -> Span:
    """Returns the span over which the group's source is scanned for requests at these times."""
    return requests if group.source.declared_kind == "snapshots" else visible_span(requests, group)


def feature_dependencies(
    history: IndexedHistory, scene: Scene, requests: Span, arrived_by_ms: int
) -> dict[str, Dependency]:
    """Returns a dependency on each source of the scene's stored features, for requests at these times."""
    leaves: dict[str, tuple[Source, Span]] = {}
    for read in scene.reads:
        group = replace(read.group, features={name: read.group.features[name] for name in read.features})
        for leaf in filter(history.has, group.source.leaves):
            span = span_read(requests, group)
            leaves[leaf.name] = leaf, span.merged(leaves.get(leaf.name, (leaf, span))[1])
    return {
        f"{FEATURES} from {name}": partial(history.record, leaf, [span], arrived_by_ms)
        for name, (leaf, span) in leaves.items()
    }
