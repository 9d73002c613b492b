"""The labels of a run: reads their events, hands them to the join, and says what looks wrong."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from skewless.offline.history import History
from skewless.offline.samples.impression_log import ImpressionLog, with_text_request_id
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.expressions import names_in
from skewless.pipelines.joins.labels import Outcome, column_label, event_label, match_columns
from skewless.pipelines.kernel import Bools, Ints
from skewless.pipelines.misses import why_nothing_matched
from skewless.pipelines.specs import Label, Scene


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
        self.outcomes: dict[str, Outcome] = {}
        shown_at = Column.ints(log.rows.time_ms[shown], type=TIMESTAMP)
        for name, label in labels.items():
            start = shown_at if label.after is None else self.outcomes[label.after].first
            if label.source is None:
                own = {used: log.rows.columns[used].take(shown) for used in names_in(label.of)}
                self.outcomes[name] = column_label(label, own, start)
            else:
                events = with_text_request_id(history.rows(label.source))
                self.outcomes[name] = event_label(label, self._keys(label), start, events)

    def unmatched_warnings(self) -> Iterator[str]:
        for name, label in self._labels.items():
            outcome = self.outcomes[name]
            if label.source is None and not outcome.first.valid.any():
                yield f"label {name!r} is positive for no impression"
            elif label.source is not None and not outcome.matched:
                yield f"label {name!r} matched no event: {self._why_unmatched(label, outcome)}"

    def early_end_warnings(self, is_closed: Bools) -> Iterator[str]:
        """For labels whose source ends inside the window of a closed sample."""
        for name, label in self._labels.items():
            if label.source is None or not len(time_ms := self._history.rows(label.source).time_ms):
                continue
            start, end_ms = self.outcomes[name].start, int(time_ms.max())
            if cut := np.count_nonzero(is_closed & start.valid & (start.values + label.within_ms > end_ms)):
                yield (
                    f"label {name!r}: source {label.source.name!r} ends at {time_text(end_ms)}, before the "
                    f"windows of {cut:,} impressions that count as closed by now; if the log is cut off "
                    "there, pass that time as --until"
                )

    def _keys(self, label: Label) -> dict[str, Column]:
        return {name: self._column(name) for name in match_columns(self._scene, label)}

    def _why_unmatched(self, label: Label, outcome: Outcome) -> str:
        assert label.source is not None
        events = with_text_request_id(self._history.rows(label.source))
        if len(events) and not outcome.events:
            return f"its `where` holds for no row of source {label.source.name!r}"
        started = np.flatnonzero(outcome.start.valid)
        if not len(started):
            return f"it runs after {label.after!r}, which never happened"
        keys = self._keys(label)
        return why_nothing_matched(
            label.source.name,
            [events.columns[name] for name in keys],
            events.time_ms,
            [column.take(started) for column in keys.values()],
            outcome.start.values[started],
        )


def time_text(time_ms: int) -> str:
    return f"{np.datetime64(time_ms, 'ms')}Z"
