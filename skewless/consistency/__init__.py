"""Served values against recomputed ones, the report, and the health of samples."""
