"""Turns files of past rows into training data.

1. `io` reads and writes files, and `engines` runs a job's tasks in memory, through spill files or on Spark.
   `inputs` cuts files and tables into splits for those tasks.
2. `lookup` reads a job's inputs and computes features as of each row's time. `snapshots` turns whole
   exports into a table's changes, and `index` lets a job for some days skip the others.
3. `backfill` and `samples` are the jobs, and `output` writes their rows. `spark_jobs` is their Spark API.
4. `feed` hands the samples to a trainer.
"""
