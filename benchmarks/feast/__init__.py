"""Skewless against Feast, which runs in processes of its own environment."""
