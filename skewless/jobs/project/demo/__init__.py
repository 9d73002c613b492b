"""The whole loop on simulated traffic."""

from skewless.jobs.project.demo.loop import run_demo

__all__ = ["run_demo"]
