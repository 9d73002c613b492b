"""The labels of a run: reads their events, hands them to the join, and says what looks wrong."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from skewless.offline.lookup import History
from skewless.offline.samples.impression_log import ImpressionLog
from skewless.pipelines.columns import TIMESTAMP, Column
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import (
    LabelValues,
    column_label,
    event_label,
    match_columns,
    why_nothing_matched,
    with_text_request_id,
)
from skewless.pipelines.specs import Label, Scene, SourceRows, names_in


class Labelling:
    """The `outcomes` of the labels for the impressions `shown`, whose columns `column` gives by name."""

    def __init__(
        self,
        scene: Scene,
        labels: Mapping[str, Label],
        log: ImpressionLog,
        shown: Ints,
        column: Callable[[str], Column],
        history: History,
    ) -> None:
        self._scene, self._labels, self._column, self._history = scene, labels, column, history
        self.outcomes: dict[str, LabelValues] = {}
        shown_at = Column.ints(log.rows.time_ms[shown], type=TIMESTAMP)
        for name, label in labels.items():
            start = shown_at if label.after is None else self.outcomes[label.after].first
            if label.source is None:
                own = {used: log.rows.columns[used].take(shown) for used in names_in(label.of)}
                self.outcomes[name] = column_label(label, own, start)
            else:
                self.outcomes[name] = self._event_outcome(name, start)

    def unmatched_warnings(self) -> Iterator[str]:
        for name, label in self._labels.items():
            outcome = self.outcomes[name]
            if label.source is None and not outcome.first.valid.any():
                yield f"label {name!r} is positive for no impression"
            elif label.source is not None and not outcome.matched:
                yield unmatched_warning(name, label, self._keys(label), self._events(label), outcome)

    def _event_outcome(self, name: str, start: Column) -> LabelValues:
        label = self._labels[name]
        return event_label(label, self._keys(label), start, self._events(label))

    def _events(self, label: Label) -> SourceRows:
        assert label.source is not None
        return with_text_request_id(self._history.rows(label.source))

    def _keys(self, label: Label) -> dict[str, Column]:
        return {name: self._column(name) for name in match_columns(self._scene, label)}


def unmatched_warning(
    name: str, label: Label, keys: Mapping[str, Column], events: SourceRows, outcome: LabelValues
) -> str:
    assert label.source is not None
    started = np.flatnonzero(outcome.start.valid)
    if len(events) and not outcome.events:
        cause = f"its `where` holds for no row of source {label.source.name!r}"
    elif not len(started):
        cause = f"it runs after {label.after!r}, which never happened"
    else:
        cause = why_nothing_matched(
            label.source.name,
            [events.columns[name] for name in keys],
            events.time_ms,
            [column.take(started) for column in keys.values()],
            outcome.start.values[started],
        )
    return f"label {name!r} matched no event: {cause}"
