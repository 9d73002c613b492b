"""Jobs that fill, change and back up a state."""
