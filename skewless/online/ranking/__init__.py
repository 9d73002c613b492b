"""Scores candidates with an ONNX model that carries the spec of its training samples.

`saving` writes a model's file with its `card`, which holds that spec. `ranker` watches the file, loads each
new version as a `model`, and logs the best candidates as winners.
"""

from skewless.online.ranking.model import Model
from skewless.online.ranking.ranker import Ranked, Rankers, winner_count

__all__ = ["Model", "Ranked", "Rankers", "winner_count"]
