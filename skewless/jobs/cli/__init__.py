"""The `skewless` command."""

from skewless.jobs.cli.root import main

__all__ = ["main"]
