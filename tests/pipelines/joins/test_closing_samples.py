"""Which samples close, in a batch and in a stream, when a label source loses rows or changes its rate."""

import numpy as np
import pytest

from skewless.pipelines.columns.column import Column
from skewless.pipelines.joins.completeness.activity import Activity
from skewless.pipelines.joins.completeness.closing import Completeness
from skewless.pipelines.joins.completeness.days import DailyCompleteness
from skewless.pipelines.joins.live.channels import Channels
from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import TIME, Flow, RecordRows
from skewless.pipelines.joins.live.label_gaps import LabelGaps
from skewless.pipelines.joins.outcomes import ImpressionOutcome
from tests.support.projects import write_project
from tests.support.sample_runs import feed

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


class Logs:
    """Even impressions, of which a share `rate(time)` is clicked a minute later."""

    def __init__(self, folder, days, a_day, rate, is_lost=lambda time: time < 0, strays=0.0, window=HOUR):
        labels = {"clicked": {"source": "clicks", "within": f"{window}ms"}}
        self.scene, self.window = write_project(folder, feed(labels=labels)).scene("s"), window
        rng = np.random.default_rng(1)
        self.shown = np.sort(rng.integers(0, days * DAY, days * a_day))
        is_clicked = rng.random(len(self.shown)) < rate(self.shown)
        self.lost = is_clicked & is_lost(self.shown + MINUTE) & (rng.random(len(self.shown)) >= strays)
        self.clicks = self.shown[is_clicked & ~self.lost] + MINUTE
        self.activity = {"shows": Activity.at(self.shown), "clicks": Activity.at(self.clicks)}

    def completeness(self):
        source = self.scene.impressions.source
        return Completeness.of(self.scene.labels, source, self.activity, (), now_ms=99 * DAY, until_ms=None)

    def closed_in_a_batch(self):
        return self.completeness().outcomes(self.shown) == ImpressionOutcome.SAMPLE

    def closed_in_a_stream(self):
        """The rows come as they happen, and the watermark follows the newest click."""
        channels, store = Channels(self.scene, ["clicked"]), {}
        gaps, is_closed = LabelGaps(channels, ["clicks"]), np.zeros(len(self.shown), np.bool_)
        step, closed_count = 155 * MINUTE, 0
        for now in range(step, self.shown[-1] + step, step):
            flow, state = Flow(), PendingState(lambda keys: list(map(store.get, keys)))
            for name, times in (("shows", self.shown), ("clicks", self.clicks)):
                new = times[(times >= now - step) & (times < now)]
                channels.send_activity(flow, channels.leaves[name], Activity.at(new))
            watermark = int(self.clicks[self.clicks < now].max(initial=0))
            gaps.record(state, flow, watermark)
            due = slice(closed_count, closed_count := self.shown.searchsorted(watermark - self.window))
            samples = RecordRows(dict.fromkeys([*channels.identity, TIME], Column.ints(self.shown[due])))
            is_closed[due] = ~gaps.set_aside(state, flow, samples)
            store.update(state.changes)
        return is_closed


@pytest.fixture(params=[Logs.closed_in_a_batch, Logs.closed_in_a_stream], ids=["batch", "stream"])
def closed(request):
    return request.param


@pytest.mark.parametrize("strays", [0, 0.002])
@pytest.mark.parametrize(
    ("is_lost", "least_closed"),
    [
        pytest.param(lambda time: time // HOUR % 2 == 1, 0, id="every other hour"),
        pytest.param(lambda time: time // HOUR % 3 == 1, 0.3, id="every third hour"),
        pytest.param(lambda time: time // HOUR % 3 > 0, 0, id="two hours of three"),
        pytest.param(lambda time: time % DAY // HOUR == 23, 0.85, id="the last hour of each day"),
        pytest.param(lambda time: time % DAY // HOUR >= 15, 0.5, id="every evening"),
    ],
)
def test_repeated_holes_give_no_false_negative(tmp_path, closed, is_lost, least_closed, strays):
    logs = Logs(tmp_path, 4, 20_000, lambda time: 0.1, is_lost, strays)

    is_closed = closed(logs)

    assert not (is_closed & logs.lost).any()
    assert is_closed.mean() >= least_closed


@pytest.mark.parametrize("first_lost", [0, 2 * HOUR])
def test_a_long_window_does_not_excuse_a_loss_on_the_first_day(tmp_path, closed, first_lost):
    logs = Logs(
        tmp_path,
        9,
        5000,
        lambda time: 0.1,
        lambda time: (time >= first_lost) & (time < 16 * HOUR),
        window=7 * DAY,
    )

    is_closed = closed(logs)

    assert not (is_closed & logs.lost).any()
    assert is_closed[(logs.shown > 17 * HOUR) & (logs.shown < 47 * HOUR)].all()


def test_a_lost_first_half_hour_is_a_gap(tmp_path, closed):
    logs = Logs(tmp_path, 1, 50_000, lambda time: 0.1, lambda time: time < 30 * MINUTE)

    assert not (closed(logs) & logs.lost).any()


def test_a_trickle_that_is_still_going_on_closes_nothing(tmp_path, closed):
    logs = Logs(tmp_path, 3, 200_000, lambda time: 0.1, lambda time: time >= 2 * DAY, strays=0.01)

    is_closed = closed(logs)

    assert not is_closed[logs.shown > 2 * DAY].any() and is_closed[logs.shown < 46 * HOUR].all()
    assert "its rate fell" in str(logs.completeness().shortfalls[0])


def test_a_source_that_broke_after_its_first_day_is_not_taken_for_a_rare_one(tmp_path, closed):
    logs = Logs(tmp_path, 7, 20_000, lambda time: 0.1, lambda time: time >= DAY, strays=0.002)

    assert not (closed(logs) & logs.lost).any()


LASTING_FALL = (7, 20_000, lambda time: np.where(time < 3 * DAY, 0.2, 0.005))
SALE_DAY = (7, 5000, lambda time: np.where(time // DAY == 1, 0.3, 0.001))
LATER_SALE_DAY = (9, 5000, lambda time: np.where(time // DAY == 4, 0.3, 0.001))
SHORT_SALE = (7, 5000, lambda time: np.where(time // (6 * HOUR) == 2, 0.9, 0.002))
RISE = (7, 20_000, lambda time: np.where(time < 4 * DAY, 0.005, 0.2))


@pytest.mark.parametrize(
    "shape",
    [LASTING_FALL, SALE_DAY, SHORT_SALE, RISE],
    ids=["a fall", "a sale day", "a short sale", "a rise"],
)
def test_a_complete_source_whose_rate_changes_finishes_every_day(tmp_path, shape):
    logs = Logs(tmp_path, *shape)
    days = DailyCompleteness(logs.completeness(), logs.scene.impressions.source, logs.activity, ())

    assert logs.closed_in_a_batch()[logs.shown + HOUR <= logs.clicks[-1]].all()
    assert [days.waiting_for(day, has_open_samples=True) for day in range(6)] == [[]] * 6


@pytest.mark.parametrize(
    ("shape", "from_ms"),
    [(LASTING_FALL, 5 * DAY + 6 * HOUR), (LATER_SALE_DAY, 6 * DAY), (RISE, 0)],
    ids=["a fall", "a sale day", "a rise"],
)
def test_a_stream_goes_on_after_a_change_of_rate(tmp_path, shape, from_ms):
    logs = Logs(tmp_path, *shape)

    assert logs.closed_in_a_stream()[(logs.shown >= from_ms) & (logs.shown + HOUR < logs.clicks[-1])].all()


@pytest.mark.parametrize("strays", [0, 0.01])
def test_a_gap_says_whether_the_rate_fell_or_the_source_was_silent(tmp_path, strays):
    logs = Logs(tmp_path, 4, 20_000, lambda time: 0.1, lambda time: time // DAY == 1, strays)

    _, gap = logs.completeness().shortfalls

    assert "has a gap from" in str(gap) and ("its rate fell" in str(gap)) == (strays > 0)
