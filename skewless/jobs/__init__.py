"""What people launch: the command line, and the jobs behind its commands.

`cli` parses a command and prints its result. `project` has the jobs that work on definitions, `admin` those
that fill, change and back up a state, and `streaming` those that read Kafka.
"""
