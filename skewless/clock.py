"""The machine's clock, which is the default wherever a clock can be passed in."""

import time


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000
