from collections import Counter

from prometheus_client import generate_latest

from skewless.jobs.streaming.job.metrics import StatusCollector
from skewless.jobs.streaming.job.status import JobStatus


def exposition(status):
    return generate_latest(StatusCollector(status)).decode()


def test_a_source_with_a_dot_in_its_name_is_counted_whole():
    status = JobStatus(Counter({"rows.ads": 1, "rows.ads.clicks": 5, "applied.ads.clicks": 4}))
    assert status.ingest_summary()["sources"] == {
        "ads": {"read": 1, "applied": 0},
        "ads.clicks": {"read": 5, "applied": 4},
    }
    assert 'skewless_stream_rows_total{source="ads.clicks"} 5.0\n' in exposition(status)


def test_a_label_with_a_dot_in_its_name_is_counted_whole():
    status = JobStatus(Counter({"labels.cart.add.matched": 2}))
    assert status.samples_summary()["labels"] == {"cart.add": {"matched": 2}}
    assert 'skewless_stream_labels_total{label="cart.add",outcome="matched"} 2.0\n' in exposition(status)
