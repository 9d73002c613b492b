"""Served values against recomputed ones, and the report."""
