"""Compiles scenes, their labels and their stages."""

from skewless.feature_defs.compiler.scenes.definitions import columns_of, compile_scenes
from skewless.feature_defs.compiler.scenes.leakage import refuse_leakage
from skewless.feature_defs.compiler.scenes.resolution import FeatureResolver

__all__ = ["FeatureResolver", "columns_of", "compile_scenes", "refuse_leakage"]
