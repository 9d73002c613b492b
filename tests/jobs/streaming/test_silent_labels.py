import pytest

from tests.support.cli import summary_of
from tests.support.silent_labels import StuckClicks


@pytest.mark.slow
@pytest.mark.parametrize("shares_topic", [False, True])
def test_a_silent_label_source_holds_the_join_and_says_so(tmp_path, kafka, shares_topic):
    StuckClicks(tmp_path, kafka, shares_topic=shares_topic).assert_held_until_the_backlog_comes()


@pytest.mark.slow
def test_a_source_that_goes_on_after_a_gap_gives_no_negatives(tmp_path, kafka):
    StuckClicks(tmp_path, kafka).assert_a_gap_gives_no_negatives()


@pytest.mark.slow
def test_eager_samples_that_met_a_gap_are_withdrawn(tmp_path, kafka):
    StuckClicks(tmp_path, kafka).assert_a_gap_withdraws_eager_samples()


@pytest.mark.slow
def test_stuck_impressions_hold_the_join_and_their_backlog_is_not_late(tmp_path, kafka):
    StuckClicks(tmp_path, kafka, shown=20).assert_held_until_the_impressions_come()


def test_an_empty_label_topic_closes_nothing_unless_completeness_is_stated(tmp_path, kafka):
    stuck = StuckClicks(tmp_path, kafka, "--until-idle", "200ms")

    held = summary_of(*stuck.command)
    stated = summary_of(*stuck.command, "--until", stuck.clicks[-1]["t"] + 600_000)

    assert (held["left_out"], held["held_by"]) == ({"pending": 60}, ["clicks"])
    assert (stuck.labels(), stated["held_by"]) == ([0] * 60, [])
