"""What people launch: the command line, and the jobs behind its commands."""
