import pytest

from skewless.errors import InputError
from skewless.feature_defs.parsing.durations import format_duration, parse_duration


@pytest.mark.parametrize("text", ["1ms", "1500ms", "90s", "90m", "36h", "7d"])
def test_a_duration_reads_back_as_written(text):
    assert format_duration(parse_duration(text)) == text


@pytest.mark.parametrize("text", ["", "5", "1.5h", "-1s", "1h30m", "1H", "1w", "١s"])
def test_other_durations_are_refused(text):
    with pytest.raises(InputError, match="not a duration"):
        parse_duration(text)
