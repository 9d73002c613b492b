"""With several buckets, a label topic's partitions fall to different readers."""

import pytest

from tests.support.silent_labels import StuckClicks

pytestmark = pytest.mark.slow

FLINK = ["--engine", "flink", "--flink", "execution.checkpointing.interval=500ms", "--parallelism", 2]


def test_a_silent_label_source_holds_the_join_and_says_so(tmp_path, kafka):
    StuckClicks(tmp_path, kafka, *FLINK).assert_held_until_the_backlog_comes()


def test_a_source_that_goes_on_after_a_gap_gives_no_negatives(tmp_path, kafka):
    StuckClicks(tmp_path, kafka, *FLINK).assert_a_gap_gives_no_negatives()


def test_eager_samples_that_met_a_gap_are_withdrawn(tmp_path, kafka):
    StuckClicks(tmp_path, kafka, *FLINK).assert_a_gap_withdraws_eager_samples()


def test_stuck_impressions_hold_the_join_and_their_backlog_is_not_late(tmp_path, kafka):
    StuckClicks(tmp_path, kafka, *FLINK, shown=20).assert_held_until_the_impressions_come()
