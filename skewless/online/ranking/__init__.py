"""Scoring candidates with an ONNX model that carries the spec of its training samples."""

from skewless.online.ranking.model import Model
from skewless.online.ranking.ranker import Ranked, Rankers, winner_count

__all__ = ["Model", "Ranked", "Rankers", "winner_count"]
