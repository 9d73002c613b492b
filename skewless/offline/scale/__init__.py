"""Offline jobs in parts, for data that is too large for one process's memory.

Each job is written once, against `engine.Engine`, and runs on Spark or on spill files. A part of a job runs
the same code as the whole does in memory.
"""
