"""Scoring candidates with an ONNX model that carries the spec of its training samples."""
