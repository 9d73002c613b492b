"""From a batch of rows to the archive, and from the archive to the store."""
