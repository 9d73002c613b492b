"""The real clock, for whatever is not given another."""

import time


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000
