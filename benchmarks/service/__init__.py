"""Drives real `skewless serve` processes."""
