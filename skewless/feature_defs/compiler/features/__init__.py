"""Compiles groups and derived features."""

from skewless.feature_defs.compiler.features.catalog import (
    CheckedDerived,
    CheckedGroup,
    FeatureCatalog,
    about_of,
)
from skewless.feature_defs.compiler.features.fitted_constants import FittedNames
from skewless.feature_defs.compiler.features.groups import compile_catalog
from skewless.feature_defs.compiler.features.reused_groups import add_roles

__all__ = [
    "CheckedDerived",
    "CheckedGroup",
    "FeatureCatalog",
    "FittedNames",
    "about_of",
    "add_roles",
    "compile_catalog",
]
