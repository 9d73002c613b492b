"""Backing up a live state, restoring it, and building its store afresh from the archive."""
