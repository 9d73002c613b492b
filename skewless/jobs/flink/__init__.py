"""The streaming jobs on PyFlink: a shell that moves batches and holds state for `jobs.stream`'s pieces."""
