"""Compiles sources.

`definitions` checks each source and union, using `columns` for its columns and expressions, and `snapshots`
for a source of that kind. `locations` resolves the paths and topics, which are not fingerprinted.
"""

from skewless.feature_defs.compiler.sources.definitions import CheckedSource, compile_sources
from skewless.feature_defs.compiler.sources.locations import check_locations, locate_models, locate_sources

__all__ = ["CheckedSource", "check_locations", "compile_sources", "locate_models", "locate_sources"]
