"""Checks a decoded state before the kernels use it.

Kernels use stored counts and positions as sizes and indices without bounds checks, so a damaged number could
crash the process.
"""

from skewless.errors import StateError
from skewless.pipelines.aggregation.aggregates import Sums, Tally
from skewless.pipelines.aggregation.state.summaries import Summary
from skewless.pipelines.aggregation.state.summary_rows import SummaryRows
from skewless.pipelines.columns import NO_INTS
from skewless.pipelines.jit import Bytes, Ints, kernel, load_u32

_MAX_COUNT = 1 << 44
_MAX_POSITION = 1 << 24
_MAX_EXPONENT = 1 << 10  # Of an exact number, in digits. The fourth power of a float needs 144.


def validated(summary: Summary, entries: SummaryRows) -> SummaryRows:
    """Returns the rows unchanged, or raises `StateError` if no events could have produced them."""
    family, state, timeline = summary.family, entries.state, entries.timeline
    counts = state[1].values if isinstance(family, Tally) else NO_INTS
    counts, numbers = (state[0].values, state[1:]) if isinstance(family, Sums) else (counts, ())
    positions = entries.by[0].values if summary.lists == "positions" else NO_INTS
    if not (
        _are_in_range(timeline.key_offsets, timeline.time_ms, counts, positions)
        and all(_are_exact_numbers(column.values, column.offsets) for column in numbers)
        and not any(
            0 in column.valid.tobytes() for column in entries.by + (() if summary.is_sequence else state)
        )
    ):
        raise StateError("a stored value is damaged: it holds a number that no events could have given")
    return entries


@kernel
def _are_in_range(key_offsets: Ints, time_ms: Ints, counts: Ints, positions: Ints) -> bool:
    in_range = True
    for key in range(len(key_offsets) - 1):
        for row in range(key_offsets[key] + 1, key_offsets[key + 1]):
            in_range &= time_ms[row - 1] <= time_ms[row]
    for count in counts:
        in_range &= 0 < count < _MAX_COUNT
    for position in positions:
        in_range &= 0 <= position < _MAX_POSITION
    return in_range


@kernel
def _are_exact_numbers(data: Bytes, offsets: Ints) -> bool:
    for row in range(len(offsets) - 1):
        size = offsets[row + 1] - offsets[row]
        if size % 4 or (size and (load_u32(data, offsets[row]) + _MAX_EXPONENT) % 2**32 > 2 * _MAX_EXPONENT):
            return False
    return True
