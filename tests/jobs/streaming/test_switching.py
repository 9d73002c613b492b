import pytest

from tests.support.switching_streams import assert_ingest_follows, assert_samples_follow

pytestmark = pytest.mark.slow


def test_running_ingest_follows_apply_and_rollback(tmp_path, kafka):
    assert_ingest_follows(tmp_path, kafka)


def test_running_samples_follow_apply_and_rollback(tmp_path, kafka):
    assert_samples_follow(tmp_path, kafka)
