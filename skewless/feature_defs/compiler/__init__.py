"""Compiles declarations to a Plan. `passes` lists the steps in order."""

from skewless.feature_defs.compiler.passes import compile_project, load

__all__ = ["compile_project", "load"]
