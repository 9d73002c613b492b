import pytest

import skewless
from skewless.offline.engines.time_ranges import Span
from skewless.offline.lookup.log_selection import select_logs
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.stage_logs import segment_files
from tests.support.shop import START_MS, write_shop
from tests.support.timeline import Clock


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [(25, 35, [20, 21, 30, 31]), (90, 99, [40, 41]), (0, 5, []), (10, 10, [10])],
    ids=["middle", "after", "before", "first"],
)
def test_each_process_keeps_the_files_that_may_reach_into_a_span(
    tmp_path, monkeypatch, first, last, expected
):
    monkeypatch.setattr(segment_files, "SEGMENT_BYTES", 1)
    plan = skewless.load(write_shop(tmp_path / "shop"))
    for times in ([10, 20, 30, 40], [11, 21, 31, 41]):
        with skewless.Online(plan, tmp_path / "state", clock=(clock := Clock())) as online:
            for time in times:
                clock.now_ms = START_MS + time
                online.request("s", {"user": "u"}, {"item": [1]}, request_id=str(time))
                online.flush()
    reader = StateReader(tmp_path / "state")

    chosen = select_logs(reader, "s", Span(START_MS + first, START_MS + last))

    batches = [batch for part in chosen for batch in reader.log_batches(part.file)]
    found = {int(t) - START_MS for batch in batches for t in getattr(batch.records, "time_ms", ())}
    assert sorted(found) == expected


def test_a_file_that_starts_with_a_win_is_kept_however_late_its_first_request(tmp_path, monkeypatch):
    plan = skewless.load(write_shop(tmp_path / "shop"))
    with skewless.Online(plan, tmp_path / "state", clock=(clock := Clock())) as online:
        clock.now_ms = START_MS
        with monkeypatch.context() as patch:
            patch.setattr(segment_files, "SEGMENT_BYTES", 1)
            early = online.request("s", {"user": "u"}, {"item": [1]}, request_id="early")
            online.flush()
        online.won(early, [0])
        online.flush()
        clock.now_ms += 100
        online.request("s", {"user": "u"}, {"item": [1]}, request_id="late")

    chosen = select_logs(StateReader(tmp_path / "state"), "s", Span(START_MS, START_MS + 10))

    assert len(chosen) == 2
