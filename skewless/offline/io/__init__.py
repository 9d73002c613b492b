"""Reads users' data files and writes results.

`listing` finds the files behind a path, `readers` turns each into batches of raw rows, and `writers` writes
tables, which `skewless.files` then publishes.
"""
