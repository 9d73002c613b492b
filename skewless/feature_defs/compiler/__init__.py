"""Compiles a project's declarations into a Plan.

`passes` lists every pass in order. The passes themselves are in `sources`, `features`, `scenes` and
`fit_targets`, which run in that order.
"""

from skewless.feature_defs.compiler.passes import compile_project, load

__all__ = ["compile_project", "load"]
