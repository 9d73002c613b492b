"""Reading users' files as they are, and writing results whole or not at all."""

from skewless.offline.files.reading import read_batches, read_raw
from skewless.offline.files.writing import write_table, write_text

__all__ = ["read_batches", "read_raw", "write_table", "write_text"]
