"""`skewless demo`: the whole loop on simulated traffic.

`traffic` simulates a feed, and `loop` serves, joins and checks it. `faults` adds mistakes on purpose.
"""

from skewless.jobs.project.demo.loop import run_demo

__all__ = ["run_demo"]
