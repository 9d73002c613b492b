"""Removes the stray rows that a broken source still lets through, such as those of one healthy client.

A *trickle* is a period with under a twentieth of the source's usual rows. It counts as silence, so that it
neither hides a gap nor proves the source complete.

The usual level is the one that the source reaches for a quarter of the time, so a sale day does not set it.
If the source starts at a higher level, that one counts, since it may have broken early. A low level that
lasts for 48 hours with rows is a real change of rate, and is judged against itself.
"""

import numpy as np

from skewless.pipelines.jit import Bools, Floats, Ints
from skewless.pipelines.joins.completeness.activity import DAY_MINUTES, Activity

LASTING_HOURS = 48

_TRICKLE_SHARE = 1 / 20
_LOW_SHARE = 1 / 4
_FEW_ROWS_AN_HOUR = 2
_START_MINUTES = 180
_PERIODS_MINUTES = (15, 60, DAY_MINUTES)


def without_trickle(source: Activity, traffic: Activity) -> Activity:
    """Returns `source` without its trickles. For a label source, the `traffic` is the impressions."""
    if not len(source):
        return source
    is_trickle = _are_trickles(source, traffic)
    for level in _lasting_low_levels(source, traffic):
        is_trickle[level] = _are_trickles(source.where(level), traffic)
    return source.where(~is_trickle)


def _are_trickles(source: Activity, traffic: Activity) -> Bools:
    """Marks the minutes whose period has too few rows, both by the clock and for its traffic."""
    is_trickle, traffic = np.zeros(len(source), np.bool_), _during(source, traffic)
    for length in _PERIODS_MINUTES if len(traffic) else ():
        usual_rows, usual_rate = _usual_level(source, traffic, length)
        periods = source.minutes // length
        due = np.minimum(usual_rows, usual_rate * _rows_in(traffic, periods, length))
        is_trickle |= _rows_in(source, periods, length) < _TRICKLE_SHARE * due
    return is_trickle


def _lasting_low_levels(source: Activity, traffic: Activity) -> list[slice]:
    """Returns each long run of hours with few rows, as a slice of the source. Empty hours do not count."""
    if not len(traffic := _during(source, traffic)):
        return []
    hours, firsts = np.unique(source.minutes // 60, return_index=True)
    usual_rows, _ = _usual_level(source, traffic, 60)
    is_low = _rows_in(source, hours, 60) <= max(_LOW_SHARE * usual_rows, _FEW_ROWS_AN_HOUR)
    runs = np.flatnonzero(np.diff(is_low, prepend=False, append=False)).reshape(-1, 2)
    lasting = runs[runs[:, 1] - runs[:, 0] >= LASTING_HOURS]
    return [slice(*run) for run in np.append(firsts, len(source))[lasting].tolist()]


def _usual_level(source: Activity, traffic: Activity, length: int) -> Floats:
    """Returns the usual rows in a period of `length` minutes, and the usual rows for each row of traffic."""
    periods = np.unique(traffic.minutes // length)
    rows = _rows_in(source, periods, length)
    levels = np.array([rows, rows / _rows_in(traffic, periods, length)])
    at_start = levels[:, : _START_MINUTES // length] if length <= _START_MINUTES else levels
    return np.maximum(*(np.quantile(some, 3 / 4, axis=1, method="lower") for some in (levels, at_start)))


def _during(source: Activity, traffic: Activity) -> Activity:
    return traffic.where((traffic.minutes >= source.minutes[0]) & (traffic.minutes <= source.minutes[-1]))


def _rows_in(activity: Activity, periods: Ints, length: int) -> Ints:
    return activity.rows_before((periods + 1) * length) - activity.rows_before(periods * length)
