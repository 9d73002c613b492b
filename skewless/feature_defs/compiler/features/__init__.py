"""Compiles groups and derived features into a `catalog` of all the project's features.

`groups` drives the pass. It calls `stored_features` for each entry of a group, and `fitted_constants` for the
fitted names in derived features. `reused_groups` then adds the groups that have `use`.
"""

from skewless.feature_defs.compiler.features.catalog import (
    CheckedDerived,
    CheckedGroup,
    FeatureCatalog,
    about_of,
)
from skewless.feature_defs.compiler.features.fitted_constants import FittedConstants
from skewless.feature_defs.compiler.features.groups import compile_features
from skewless.feature_defs.compiler.features.reused_groups import add_reused_groups

__all__ = [
    "CheckedDerived",
    "CheckedGroup",
    "FeatureCatalog",
    "FittedConstants",
    "about_of",
    "add_reused_groups",
    "compile_features",
]
