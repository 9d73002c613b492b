"""The names in a state folder, and the formats of its small files.

`layout` names every file. `sealed_files` adds a checksum to the small JSON ones, and `quarantine` formats the
bad rows that are set aside.
"""

from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.formats.state_folder.layout import MARKER, model_id_of, segment_name
from skewless.pipelines.formats.state_folder.quarantine import quarantine_lines
from skewless.pipelines.formats.state_folder.sealed_files import decode_notes, encode_notes, sealed, unsealed

__all__ = [
    "MARKER",
    "decode_notes",
    "encode_notes",
    "layout",
    "model_id_of",
    "quarantine_lines",
    "sealed",
    "segment_name",
    "unsealed",
]
