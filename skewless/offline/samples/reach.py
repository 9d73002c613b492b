"""Works out which impressions and label events can bear on the samples of a span of time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skewless.offline.engines import Span
from skewless.offline.index import IndexedHistory
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, match_columns
from skewless.pipelines.joins.completeness import MINUTE_MS
from skewless.pipelines.specs import Label, Scene, Source


class SampleReach(NamedTuple):
    """The times of the impressions that are `shown`, and of the `events` of each label source's leaves.

    Beside a span's own impressions, those are all that could take one of their events.
    """

    shown: Span
    events: dict[str, tuple[Source, Span]]

    @staticmethod
    def of(scene: Scene, labels: Mapping[str, Label], span: Span) -> "SampleReach":
        opens: dict[str | None, tuple[int, int]] = {None: (0, 0)}
        for name, label in labels.items():  # How long before or after its impression a label can happen.
            opens[name] = opens[label.after][0] + label.early_ms, opens[label.after][1] + label.within_ms
        wanted: dict[str | None, Span] = dict.fromkeys(opens, span)
        events: dict[str, tuple[Source, Span]] = {}
        for name, label in reversed(list(labels.items())):
            own = wanted[name]
            for leaf in label.source.leaves if label.source else ():
                times = own.widened(*opens[name])
                events[leaf.name] = leaf, times.merged(events.get(leaf.name, (leaf, times))[1])
            if label.source and not {REQUEST_ID, *scene.key} <= set(match_columns(scene, label)):
                # An event counts for the window that opened last, which may be another impression's.
                own = own.widened(
                    spread_ms := sum(opens[label.after]), spread_ms + label.within_ms + label.early_ms
                )
            wanted[label.after] = wanted[label.after].merged(own)
        return SampleReach(wanted[None], events)

    @property
    def happened(self) -> Span:
        """The times of all of the label events."""
        return Span.covering([self.shown, *(times for _, times in self.events.values())])


def request_ids_in(history: IndexedHistory, impressions: Source, span: Span) -> Ints:
    """Returns the sorted hashes of the request ids of the impressions in `span`."""
    return np.unique(
        np.concatenate([NO_INTS, *(history.source(leaf).request_ids(span) for leaf in impressions.leaves)])
    )


def related_spans(history: IndexedHistory, scene: Scene, shown: Span, *, ranks: bool) -> list[Span]:
    """Returns the times of the impressions `shown`, and of all that these may repeat, in order.

    If the job `ranks` a request's candidates, the later impressions of those requests count too.
    """
    spec, apart_ms = scene.impressions, history.repeats_within_ms
    assert spec is not None
    if apart_ms is not None:
        call_ms = (spec.within_ms + spec.early_ms if spec.request_time else apart_ms) if ranks else 0
        return [shown.widened(apart_ms + call_ms, call_ms)]
    ids = request_ids_in(history, spec.source, shown)
    found = [history.source(leaf).minutes_with(ids) * MINUTE_MS for leaf in spec.source.leaves]
    starts_ms = np.unique(np.concatenate(found))
    is_other = (starts_ms < shown.first_ms) | (ranks & (starts_ms + MINUTE_MS - 1 > shown.last_ms))
    others = (Span(start_ms, start_ms + MINUTE_MS - 1) for start_ms in starts_ms[is_other].tolist())
    return bridged([shown, *others], 1)


def bridged(spans: list[Span], gap_ms: int) -> list[Span]:
    """Returns the spans in order, with those that are no more than `gap_ms` apart joined into one."""
    joined: list[Span] = []
    for span in sorted(spans):
        is_near = joined and span.first_ms - joined[-1].last_ms <= gap_ms
        joined.append(joined.pop().merged(span) if is_near else span)
    return joined
