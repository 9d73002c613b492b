"""The `skewless` command.

`root` gathers the `commands`. They share `options`, open a `project`, choose among the `engines` and write
`tables`. `printing` shows their results, and `exits` turns a failure into a message and an exit status.
"""

from skewless.jobs.cli.root import main

__all__ = ["main"]
