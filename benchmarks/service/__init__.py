"""Benchmarks of `skewless serve`. They drive real servers, so they have a command of their own."""
