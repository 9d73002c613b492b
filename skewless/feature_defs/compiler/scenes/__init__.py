"""Compiles scenes.

`definitions` drives the pass. `resolution` finds and types all that a scene's features need, `stages` gives
each group its stage, and `labels` compiles the impressions and labels. Once the plan is whole, `leakage`
refuses features that would see a label too early, with help from `source_overlap`.
"""

from skewless.feature_defs.compiler.scenes.definitions import columns_of, compile_scenes
from skewless.feature_defs.compiler.scenes.leakage import refuse_leakage
from skewless.feature_defs.compiler.scenes.resolution import FeatureResolver

__all__ = ["FeatureResolver", "columns_of", "compile_scenes", "refuse_leakage"]
