"""The streaming jobs, and the light runner for them. `jobs.flink` runs the same pieces on Flink."""
