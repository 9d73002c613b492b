"""Jobs that work on a project's definitions."""
